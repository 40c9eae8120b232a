const WORLD_ZOOM = 18; // the zoom at which one unit of a scene is one pixel
const SYMBOL_REACH = 2; // No symbol with its edge is further from its middle than so many times its size.

const CELL = 3; // Names are placed as in names.py, which explains these.
const [GAP, OFFSET, STRAYS, PIXELS_PER_NAME, LONGEST, MOST_SAMPLES] = [7, 5, 3, 16000, 40, 300];
const SIDES = [[1, 0], [-1, 0], [0, -1], [0, 1], [0.9, -0.8], [-0.9, -0.8], [0.9, 0.8], [-0.9, 0.8]];
const DOT = "M-.6,0A.6,.6 0 1 0 .6,0A.6,.6 0 1 0 -.6,0Z";

// Layers of a scene on one canvas; scene.py says what they hold. Leaflet's renderer does the panning and zooming.
const SceneCanvas = L.Canvas.extend({
  show(layers, picked = -1) {
    Object.assign(this, { sceneLayers: layers, picked });
    if (this._bounds) this._redraw();
  },

  // Those layers that are drawn at the present scale.
  layers() {
    const pixel = 2 ** (WORLD_ZOOM - this._map.getZoom());
    return (this.sceneLayers ?? []).filter(({ finest = 0, coarsest = Infinity }) => finest <= pixel && pixel <= coarsest);
  },

  _draw() {
    if (!this._bounds) return;
    const layers = this.layers();
    for (const layer of layers) this.paint(layer, layer.paths);
    if (this.picked < 0) return;
    const { min, max } = this._bounds;
    Object.assign(this._ctx, { globalCompositeOperation: "destination-out", fillStyle: "#0009" });
    this._ctx.fillRect(min.x, min.y, max.x - min.x, max.y - min.y); // fades all but the selected episode
    this._ctx.globalCompositeOperation = "source-over";
    for (const layer of layers) {
      const paths = layer.paths.filter((_, i) => layer.ids?.[i] === this.picked);
      if (!layer.symbol) {
        this.paint({ color: "#222", width: layer.width + 8 }, paths);
        this.paint({ color: "#fff", width: layer.width + 4.5 }, paths);
      }
      this.paint({ ...layer, size: layer.size * 1.5, width: layer.width + 1 }, paths);
    }
  },

  paint(layer, paths) {
    const [scale, origin] = [2 ** (this._map.getZoom() - WORLD_ZOOM), this._map.getPixelOrigin()];
    (layer.symbol ? paintSymbols : paintLines)(this._ctx, layer, paths, scale, origin);
  },

  // The tip and id of the topmost path under a place.
  find(place) {
    const point = this._map.project(place, WORLD_ZOOM);
    const pixel = 2 ** (WORLD_ZOOM - this._map.getZoom());
    const layers = this.layers();
    for (const layer of layers.toReversed().filter((layer) => layer.tips || layer.ids)) {
      let [nearest, found] = [((layer.size ?? layer.width / 2) + 2) * pixel, -1];
      layer.paths.forEach((path, index) => {
        for (let i = 0; i < path.length; i += 2) {
          const from = Math.max(0, i - 2);
          const ends = [L.point(path[from], path[from + 1]), L.point(path[i], path[i + 1])];
          const distance = L.LineUtil.pointToSegmentDistance(point, ...ends);
          if (distance < nearest) [nearest, found] = [distance, index];
        }
      });
      if (found < 0) continue;
      const id = layer.ids?.[found];
      if (layer.tips) return { id, tip: layer.tips[found] };
      const line = layers.find(({ tips, ids }) => tips && ids?.includes(id));
      if (line) return { id, tip: line.tips[line.ids.indexOf(id)] };
    }
  },
});

// The symbol is drawn once and then stamped, which takes a fraction of the time.
function paintSymbols(context, { symbol, size, color, bare, under }, paths, scale, origin) {
  const toCanvas = context.getTransform();
  const sharpness = toCanvas.a;
  const radius = Math.ceil(SYMBOL_REACH * size * sharpness);
  const stamp = Object.assign(document.createElement("canvas"), { width: 2 * radius, height: 2 * radius });
  const ink = Object.assign(stamp.getContext("2d"), { fillStyle: color, strokeStyle: "#fff", lineWidth: 0.4, lineJoin: "round" });
  ink.setTransform(size * sharpness, 0, 0, size * sharpness, radius, radius);
  if (!bare && !under) ink.stroke(new Path2D(symbol));
  ink.fill(new Path2D(symbol));
  context.resetTransform();
  for (const [x, y] of paths) {
    const left = (x * scale - origin.x) * sharpness + toCanvas.e - radius;
    const top = (y * scale - origin.y) * sharpness + toCanvas.f - radius;
    context.drawImage(stamp, Math.round(left), Math.round(top));
  }
  context.setTransform(toCanvas);
}

function paintLines(context, { color, width = 0, span = 0, core, dashed, fill, tint = 1, evenodd, opacity = 1 }, paths, scale, origin) {
  const lineWidth = Math.max(width, span * scale);
  const isOnePath = fill || opacity < 1; // Otherwise many small paths are quicker.
  Object.assign(context, { lineWidth, lineCap: "round", lineJoin: "round", strokeStyle: color, fillStyle: fill ?? color });
  context.setLineDash(dashed ? [1, 5] : []);
  context.beginPath();
  for (const path of paths) {
    if (!isOnePath) context.beginPath();
    trace(context, path, scale, origin);
    if (!isOnePath && lineWidth) context.stroke();
  }
  context.globalAlpha = tint;
  if (fill) context.fill(evenodd ? "evenodd" : "nonzero");
  context.globalAlpha = opacity;
  if (isOnePath && lineWidth) context.stroke();
  context.globalAlpha = 1;
  if (core) paintLines(context, { color: "#fff", width: core }, paths, scale, origin);
}

// Adds a path to that of the `context`, without the points that lie too close to the one before to be told apart.
function trace(context, path, scale, origin) {
  let [x, y] = [path[0] * scale - origin.x, path[1] * scale - origin.y];
  context.moveTo(x, y);
  for (let i = 2; i < path.length - 2; i += 2) {
    const [nextX, nextY] = [path[i] * scale - origin.x, path[i + 1] * scale - origin.y];
    if (Math.abs(nextX - x) + Math.abs(nextY - y) > 2) context.lineTo((x = nextX), (y = nextY));
  }
  context.lineTo(path.at(-2) * scale - origin.x + 0.01, path.at(-1) * scale - origin.y); // The excess makes a dot of one point.
}

// Names, each where it has room and hides nothing on the `spared` canvas. `placed` lists those in view.
const NameCanvas = SceneCanvas.extend({
  _draw() {
    if (!this._bounds) return;
    const [context, corner] = [this._ctx, this._map.containerPointToLayerPoint([0, 0])];
    this.placed = this.placeNames();
    context.save();
    context.translate(corner.x, corner.y);
    Object.assign(context, { textAlign: "center", textBaseline: "middle", lineJoin: "round", lineWidth: 2.5, strokeStyle: "#ffffffd8" });
    for (const { text, layer, x, y, angle, anchor } of this.placed) {
      Object.assign(context, { font: fontOf(layer), fillStyle: layer.color });
      if (layer.dotted) context.fill(new Path2D(`M${anchor[0] - 2},${anchor[1]}a2,2 0 1 0 4,0a2,2 0 1 0 -4,0`));
      context.save();
      context.translate(x, y);
      context.rotate(angle);
      context.strokeText(text, 0, 0);
      context.fillText(text, 0, 0);
      context.restore();
    }
    context.restore();
  },

  placeNames() {
    const [size, scale] = [this._map.getSize(), 2 ** (this._map.getZoom() - WORLD_ZOOM)];
    const corner = this._map.getPixelBounds().min;
    const isInside = ([x, y]) => x > 2 && y > 2 && x < size.x - 2 && y < size.y - 2;
    const cell = ([x, y]) => Math.floor(x / CELL) * 4096 + Math.floor(y / CELL);
    const [taken, placed, counts] = [new Set(), [], {}];
    const frame = this._map.getContainer().getBoundingClientRect();
    for (const control of this._map.getContainer().querySelectorAll(".leaflet-control")) {
      const { x, y, width, height } = control.getBoundingClientRect();
      const middle = { x: x - frame.x + width / 2, y: y - frame.y + height / 2, angle: 0 };
      for (const point of covered(middle, width, height)) taken.add(cell(point));
    }
    const data = new Set();
    for (const layer of this.spared?.layers() ?? []) {
      for (const point of inked(layer, scale, corner)) if (isInside(point)) data.add(cell(point));
    }
    const most = Math.max(6, (size.x * size.y) / PIXELS_PER_NAME);
    for (const layer of this.layers().toSorted((one, other) => one.priority - other.priority)) {
      this._ctx.font = fontOf(layer);
      layer.paths.forEach((path, index) => {
        const points = path.map((value, i) => value * scale - (i % 2 ? corner.y : corner.x));
        const anchor = [(points[0] + points.at(-2)) / 2, (points[1] + points.at(-1)) / 2];
        const offset = layer.offset ?? OFFSET;
        if (!isInside(anchor) || (offset && counts[layer.priority] >= most)) return;
        const whole = layer.names[index];
        const text = whole.length <= LONGEST ? whole : `${whole.slice(0, LONGEST - 1)}…`;
        if (!layer.repeats && placed.some((name) => name.text === text)) return;
        const { width } = this._ctx.measureText(text);
        const insists = index < (layer.insists ?? 0);
        const mayStray = insists && offset > 0 && !(index && layer.dotted);
        const isFree = (name) => [...covered(name, width, layer.font), ...(layer.dotted && !mayStray ? [anchor] : [])]
          .every((point) => isInside(point) && !taken.has(cell(point)));
        const gaps = Array.from({ length: mayStray ? STRAYS : 1 }, (_, step) => offset + 2 * GAP * step);
        const free = gaps.map((gap) => candidates(layer.font, points, anchor, width, gap).filter(isFree)).find((all) => all.length) ?? [];
        const hidden = free.map((name) => covered(name, width, layer.font).filter((point) => data.has(cell(point))).length);
        const least = Math.min(...hidden);
        const name = free[hidden.indexOf(least)];
        if (!name || (least && !insists)) return;
        const aroundDot = layer.dotted ? covered({ x: anchor[0], y: anchor[1], angle: 0 }, 4 * GAP, 4 * GAP) : [];
        for (const point of [...covered(name, width + 2 * GAP, layer.font + 2 * GAP), ...aroundDot]) taken.add(cell(point));
        placed.push({ ...name, text, layer, anchor, width });
        counts[layer.priority] = (counts[layer.priority] ?? 0) + 1;
      });
    }
    return placed;
  },
});

function fontOf({ font, bold, italic }) {
  return `${italic ? "italic " : ""}${bold ? "bold " : ""}${font}px Helvetica, Arial, sans-serif`;
}

// Along a line that is long enough, or else around a point. With no gap, on the point.
function candidates(font, points, [x, y], width, gap) {
  if (points.length > 2) {
    const [across, down] = [points[2] - points[0], points[3] - points[1]];
    return Math.hypot(across, down) > 0.9 * width ? [{ x, y, angle: Math.atan(down / across) }] : [];
  }
  return (gap ? SIDES : [[0, 0]]).map(([across, down]) => ({ x: x + across * (width / 2 + gap), y: y + down * (font / 2 + gap), angle: 0 }));
}

// Points all over what a layer of episodes or symbols paints, in pixels from a corner.
function* inked({ paths, size = 0 }, scale, corner) {
  for (const path of paths) {
    let [x, y] = [path[0] * scale - corner.x, path[1] * scale - corner.y];
    for (const [across, down] of [[0, 0], ...SIDES.slice(0, 4)]) yield [x + 0.6 * size * across, y + 0.6 * size * down];
    for (let i = 2; i < path.length; i += 2) {
      const [across, down] = [path[i] * scale - corner.x - x, path[i + 1] * scale - corner.y - y];
      const steps = Math.min(Math.floor(Math.hypot(across, down) / CELL), MOST_SAMPLES);
      for (let step = 1; step <= steps; step++) yield [x + (across * step) / steps, y + (down * step) / steps];
      if (steps) [x, y] = [x + across, y + down];
    }
  }
}

// Points all over a name's rectangle, close enough to hit every cell.
function covered({ x, y, angle }, width, height) {
  const steps = (size) => Array.from({ length: Math.floor(size / 2) + 2 }, (_, i) => Math.min(2 * i, size) - size / 2);
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  return steps(width).flatMap((along) => steps(height).map((across) => [x + along * cos - across * sin, y + along * sin + across * cos]));
}

// Whether any of a layer's paths reaches into a box, going by the boxes of its segments, or of a whole ring.
function reaches({ paths, fill }, { min, max }) {
  return paths.some((path) => {
    let sides = 15; // those of the box beyond which all points so far lie
    for (let i = 0; i < path.length; i += 2) {
      const own = (path[i] < min.x) | ((path[i] > max.x) << 1) | ((path[i + 1] < min.y) << 2) | ((path[i + 1] > max.y) << 3);
      if (!(sides & own)) return true;
      sides = fill ? sides & own : own;
    }
  });
}

// An <img> would show the picture that comes with a refusal, so a tile is fetched and looked at first.
const CheckedTiles = L.TileLayer.extend({
  createTile(coords, done) {
    const [tile, url] = [document.createElement("img"), this.getTileUrl(coords)];
    Object.assign(tile, { alt: "", onload: () => done(null, tile), onerror: () => done(new Error("no tile"), tile) });
    const check = async (reply) => {
      if (reply.headers.has("x-blocked") || [401, 403, 418, 429, 503].includes(reply.status)) return this.fire("refused");
      if (!reply.ok) return tile.onerror();
      tile.src = URL.createObjectURL(await reply.blob());
      tile.addEventListener("load", () => URL.revokeObjectURL(tile.src));
    };
    // A server that lets no script read its answers can still fill an <img>.
    const plainly = () => ((this.isUnreadable = true), (tile.src = url));
    if (this.isUnreadable) plainly();
    else fetch(url, { referrerPolicy: "origin" }).then(check, plainly);
    return tile;
  },
});

// A Leaflet map with a scene on it. Users' text only ever goes into textContent, or onto a canvas.
class SceneMap {
  constructor(map, key, { hidden = [], onPick = () => {}, onToggle = () => {} } = {}) {
    Object.assign(this, { map, key, onToggle, hidden: new Set(hidden), credits: [] });
    for (const [pane, level] of Object.entries({ base: 150, scene: 350 })) { // The tiles lie between them.
      map.createPane(pane).style.cssText = `z-index: ${level}; pointer-events: none`;
    }
    // A slider redraws only the episodes' canvas.
    const kinds = [[SceneCanvas, "base"], [SceneCanvas, "scene"], [SceneCanvas, "scene"], [NameCanvas, "scene"]];
    [this.base, this.below, this.above, this.names] = kinds.map(([Kind, pane]) => new Kind({ pane }).addTo(map));
    this.names.spared = this.above;
    map.on("moveend viewreset", () => this.overlay && this.drawKey()); // After a jump, names are placed at the latter.
    const find = ({ latlng }) => this.above.find(latlng) ?? this.below.find(latlng);
    const tooltip = L.tooltip({ className: "cerlab-tip", direction: "top", offset: [0, -8], opacity: 1 });
    map.on("mousemove", (event) => {
      const found = find(event);
      map.getContainer().style.cursor = found?.id !== undefined ? "pointer" : "";
      if (!found) return tooltip.close();
      const text = Object.assign(L.DomUtil.create("div"), { textContent: found.tip });
      tooltip.setLatLng(event.latlng).setContent(text).openOn(map);
    });
    map.on("mouseout", () => tooltip.close());
    map.on("click", (event) => onPick(find(event)?.id ?? -1));
  }

  draw(backdrop, ground, overlay) {
    const shown = (...scenes) => scenes.flatMap(({ layers }) => layers).filter((layer) => !this.hidden.has(layer.label));
    const [fixed, moving] = [shown(backdrop, ground), shown(overlay)];
    const isOnTop = (layer) => layer.symbol && !layer.under;
    const isNew = backdrop !== this.backdrop || ground !== this.ground;
    if (isNew) {
      const shapes = fixed.filter((layer) => !layer.names && !isOnTop(layer));
      this.base.show(shapes.filter((layer) => layer.base));
      this.below.show(shapes.filter((layer) => !layer.base));
      for (const credit of this.credits) this.map.attributionControl.removeAttribution(credit);
      for (const credit of (this.credits = backdrop.credits)) this.map.attributionControl.addAttribution(credit);
    }
    const lines = moving.filter((layer) => !layer.symbol);
    this.above.show([...lines, ...fixed.filter(isOnTop), ...moving.filter((layer) => layer.symbol)], overlay.picked);
    if (isNew) this.names.show(fixed.filter((layer) => layer.names && !(layer.base && this.hasTiles)));
    Object.assign(this, { backdrop, ground, overlay });
    this.drawKey();
  }

  redraw() {
    this.draw({ ...this.backdrop }, this.ground, this.overlay);
  }

  // The legend lists what is in view, and what is hidden, so that it can be shown again.
  drawKey() {
    const { min, max } = this.map.getPixelBounds();
    const pixel = 2 ** (WORLD_ZOOM - this.map.getZoom());
    const view = { min: min.multiplyBy(pixel), max: max.multiplyBy(pixel) };
    const base = this.hasTiles ? [] : this.base.layers();
    const holdsView = (path) => L.bounds(path.flatMap((x, i) => (i % 2 ? [] : [[x, path[i + 1]]]))).contains(L.bounds(view.min, view.max));
    const uncovered = Math.max(0, base.findLastIndex(({ covers, paths }) => covers && paths.some(holdsView)));
    const shapes = [...base.slice(uncovered), ...this.below.layers(), ...this.above.layers()];
    const named = (this.names.placed ?? []).map(({ layer }) => layer);
    const inView = [...shapes.filter((layer) => layer.label && reaches(layer, view)), ...named];
    const listed = new Set([...inView.map(({ label }) => label), ...this.hidden]);
    const scenes = [this.overlay, this.ground, this.backdrop];
    const groups = [0, 1, 2].map((number) => scenes.flatMap(({ legend }) => legend[number]).filter(({ label }) => listed.has(label)));
    const notes = [...scenes.toReversed().flatMap(({ notes }) => notes), ...inView.map(({ note }) => note), this.trouble];
    const content = JSON.stringify([groups, [...this.hidden]]);
    if (content !== this.content) this.drawEntries(groups);
    this.content = content;
    this.key.lastChild.textContent = [...new Set(notes)].filter(Boolean).join(" ");
  }

  drawEntries(groups) {
    this.key.replaceChildren();
    for (const group of groups.filter(({ length }) => length)) {
      const line = L.DomUtil.create("div", "", this.key);
      if (group[0].began) L.DomUtil.create("span", "cerlab-note", line).textContent = "Began with";
      for (const layer of group) line.append(this.entry(layer));
    }
    L.DomUtil.create("div", "cerlab-note", this.key);
  }

  // Lays the tiles of a source over the offline map, which shows wherever one is missing. With none, takes them away.
  setTiles(source, trouble = "") {
    this.tiles?.remove();
    Object.assign(this, { tiles: null, hasTiles: false, trouble });
    if (source?.host === "tile.openstreetmap.org" && !(self.origin.startsWith("http") && document.baseURI.startsWith("http"))) {
      this.trouble = "OpenStreetMap serves no tiles to a page that is opened from disk.";
    } else if (source) {
      const options = { ...source, maxZoom: 19, className: "cerlab-tiles", updateWhenIdle: true, keepBuffer: 1 };
      const tiles = (this.tiles = new CheckedTiles(source.url, options).addTo(this.map));
      const ifCurrent = (action) => () => this.tiles === tiles && action();
      tiles.once("tileload", ifCurrent(() => (Object.assign(this, { hasTiles: true, trouble: "" }), this.redraw())));
      tiles.once("refused", ifCurrent(() => this.setTiles(null, `${source.host} refused its tiles, so the map has none.`)));
      tiles.once("tileerror", ifCurrent(() => {
        if (!this.hasTiles) this.trouble = `No tiles came from ${source.host}.`;
        this.drawKey();
      }));
    }
    this.redraw();
  }

  entry({ label, color, symbol, size, width = 0, span, core, fill, tint = 1, opacity = 1, font }) {
    const button = L.DomUtil.create("button", this.hidden.has(label) ? "cerlab-off" : "");
    const line = (ink, thick) => `<path d="M-8,0H8" stroke="${ink}" stroke-width="${thick}" stroke-linecap="round" opacity="${opacity}"/>`;
    let sample = line(color, Math.min(Math.max(width || (span && 9), 1.2), 9)) + line("#fff", core ?? 0);
    if (fill) sample = `<path d="M-9,-4H9V4H-9Z" fill="${fill}" fill-opacity="${tint}" stroke="${color}" stroke-width="${width}"/>`;
    if (symbol || font) sample = `<path d="${symbol ?? DOT}" fill="${color}" transform="scale(${size ?? 3})"/>`;
    const half = symbol || font ? 8 : 13;
    button.innerHTML = `<svg width="${2 * half}" height="16" viewBox="${-half} -8 ${2 * half} 16">${sample}</svg>`;
    button.append(label);
    button.title = "Show or hide";
    button.onclick = () => {
      if (!this.hidden.delete(label)) this.hidden.add(label);
      this.redraw();
      this.onToggle();
    };
    return button;
  }

  bounds([left, top, right, bottom]) {
    return L.latLngBounds(this.map.unproject([left, bottom], WORLD_ZOOM), this.map.unproject([right, top], WORLD_ZOOM));
  }

  fit(box) {
    this.map.fitBounds(this.bounds(box), { padding: [24, 24], maxZoom: 17, animate: false });
  }
}
