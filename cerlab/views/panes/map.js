// The map beside the timeline. It calls `onPick` with an episode's id, and `onChange` once it shows something else.
// `part` gives the value of one of the `model`'s traits of JSON.
class MapPane {
  constructor(parent, model, part, onPick, onChange) {
    Object.assign(this, { model, part, el: element("div", "cerlab-mapped", parent), isMovedByHand: false });
    const map = L.map(element("div", "cerlab-map", this.el), { zoomSnap: 0.25, maxZoom: 19, trackResize: false });
    map.setView([0, 0], 1);
    map.attributionControl.setPrefix("Leaflet");
    L.control.scale({ imperial: false }).addTo(map);
    this.scene = new SceneMap(map, element("div", "cerlab-key", this.el), { onPick, onToggle: onChange });
    map.on("moveend", () => {
      this.isMovedByHand ||= !this.isMoving;
      onChange();
    });
    this.switch = Object.assign(L.DomUtil.create("button", "cerlab-switch"), { textContent: "Tiles" });
    this.switch.title = `A background from ${model.get("tiles").source.host}, which learns which area you look at`;
    this.switch.onclick = () => (this.setTiles(!this.wantsTiles), onChange());
    L.DomEvent.disableClickPropagation(this.switch);
    Object.assign(L.control({ position: "topright" }), { onAdd: () => this.switch }).addTo(map);
    this.observer = new ResizeObserver(() => this.el.clientWidth && this.resize());
    this.observer.observe(map.getContainer());
  }

  get viewport() {
    const bounds = this.scene.map.getBounds();
    const corners = [[bounds.getSouth(), bounds.getWest()], [bounds.getNorth(), bounds.getEast()]];
    return { bounds: corners, hide: [...this.scene.hidden], tiles: this.wantsTiles };
  }

  setTiles(isOn) {
    this.switch.setAttribute("aria-pressed", (this.wantsTiles = isOn));
    this.scene.setTiles(isOn ? this.model.get("tiles").source : null);
  }

  // Draws a frame's episodes. If Python `hasMoved` the views, the map goes where the viewport says.
  draw({ overlay, focus }, hasMoved) {
    const { scene, model } = this;
    const { zoom, bounds, hide = [], tiles = model.get("tiles").on } = model.get("viewport");
    scene.map.attributionControl.removeAttribution(this.credit).addAttribution((this.credit = model.get("credit"))); // escaped by Python
    const [ground, before] = [this.part("ground"), scene.ground];
    if (hasMoved && hide.join() !== [...scene.hidden].join()) Object.assign(scene, { hidden: new Set(hide), ground: null });
    if (ground !== scene.ground || overlay !== scene.overlay) scene.draw(this.part("backdrop"), ground, overlay);
    if (hasMoved && tiles !== this.wantsTiles) this.setTiles(tiles);
    if (hasMoved) [this.isMovedByHand, scene.key.style.minHeight] = [false, ""];

    const paths = overlay.layers.flatMap((layer) => layer.paths.filter((_, i) => layer.ids[i] === overlay.picked));
    const hasRoutes = ground.layers.some((layer) => layer.label === "route");
    // A live feed's routes grow. The map keeps up with them unless it has been put somewhere.
    if (hasMoved) this.isPlaced = Boolean(bounds || focus.fills);
    const isFree = !hasMoved && !this.isPlaced && !this.isMovedByHand;
    const isOutgrown = isFree && hasRoutes && !(this.hadRoutes && scene.map.getBounds().contains(scene.bounds(ground.box)));
    this.hadRoutes = hasRoutes;
    if (hasMoved && bounds) {
      // A pixel to spare keeps rounding from costing a step of zoom.
      this.fit((map) => map.fitBounds(bounds, { animate: false, padding: [-1, -1] }));
    } else if (hasMoved && focus.fills && paths.length) {
      this.fit(() => scene.fit(boxAround(paths.flat())));
    } else if ((!bounds || isOutgrown) && hasRoutes && (hasMoved || ground !== before)) {
      const box = (hasMoved && zoom && boxOfRoutesWithEpisodes(ground, overlay)) || ground.box;
      this.fit(() => scene.fit(box));
    } else if (focus.key !== this.focused && paths.length) {
      this.fitted = null;
      this.move((map) => map.panInside(map.unproject(paths[0].slice(0, 2), WORLD_ZOOM), { padding: [30, 30], animate: false }));
    }
    this.focused = focus.key;
  }

  drawBackdrop() {
    if (this.scene.overlay) this.scene.draw(this.part("backdrop"), this.scene.ground, this.scene.overlay);
  }

  // Moves the map by an `action`, which is repeated when its size changes.
  fit(action) {
    this.move((this.fitted = action));
  }

  // The legend lists what is in view, and takes its room from the map. It only grows, or the two might never settle.
  resize() {
    this.scene.key.style.minHeight = `min(50%, ${this.scene.key.offsetHeight}px)`;
    this.move((map) => this.isMovedByHand || this.fitted?.(map));
  }

  // Moves the map, which is not the user's doing.
  move(action) {
    this.isMoving = true;
    this.scene.map.invalidateSize({ animate: false });
    action(this.scene.map);
    this.isMoving = false;
  }

  remove() {
    this.observer.disconnect();
    this.scene.map.remove();
    this.el.remove();
  }
}

// Vehicles that drive at the same time may be far apart, and those with no episode would make specks of the others.
function boxOfRoutesWithEpisodes(ground, overlay) {
  const spots = overlay.layers.flatMap(({ paths }) => paths.map((path) => path.slice(0, 2)));
  const boxes = ground.layers.find(({ label }) => label === "route").paths.map(boxAround);
  const held = boxes.filter(([left, top, right, bottom]) => spots.some(([x, y]) => left <= x && x <= right && top <= y && y <= bottom));
  return held.length ? boxAround(held.flat()) : null;
}

// The left, top, right and bottom of a flat list of x and y.
function boxAround(path) {
  const { min, max } = L.bounds(path.flatMap((x, i) => (i % 2 ? [] : [[x, path[i + 1]]])));
  return [min.x, min.y, max.x, max.y];
}
