// The linked timeline and map. Python sends what to draw; the browser reports clicks and what is in view.
function renderLinkedViews({ model, el }) {
  el.classList.add("cerlab-figure", "cerlab-linked");
  const left = element("div", "cerlab-left", el);
  const plot = element("div", "cerlab-chart cerlab-timeline", left);
  const signals = new Chart(element("div", "cerlab-chart cerlab-signals", left));
  const why = element("div", "cerlab-why mathjax_ignore", el);
  const beside = element("div", "cerlab-right", el);
  const chart = new Chart(element("div", "cerlab-chart", beside), (view) => {
    view.addEventListener("click", (_, item) => item?.datum?.id >= 0 && pick(item.datum.id));
  });
  const words = element("div", "cerlab-words mathjax_ignore", beside);
  let frame, backdrop, ground, scene, focused, wantsTiles;

  const atRest = whenAtRest(model, el);
  const pick = (id) => model.send({ kind: "pick", id, revision: frame.revision });
  const report = debounced(() => {
    const viewport = { zoom: timeline.zoom };
    if (scene && el.clientWidth) {
      const bounds = scene.map.getBounds();
      viewport.bounds = [[bounds.getSouth(), bounds.getWest()], [bounds.getNorth(), bounds.getEast()]];
      viewport.hide = [...scene.hidden];
      viewport.tiles = wantsTiles;
    }
    if (JSON.stringify(viewport) === JSON.stringify(model.get("viewport"))) return;
    model.set("viewport", viewport);
    model.save_changes();
    atRest();
  }, 150);
  const timeline = new Chart(plot, (view) => {
    view.addEventListener("click", (_, item) => pick(item?.datum?.id ?? -1));
    view.addSignalListener("zoom_x", report);
    report();
  });

  function makeMap() {
    const right = element("div", "cerlab-right", el);
    const map = L.map(element("div", "cerlab-map", right), { zoomSnap: 0.25, maxZoom: 19 }).setView([0, 0], 1);
    const { bounds, hide } = model.get("viewport");
    map.attributionControl.setPrefix("Leaflet").addAttribution(model.get("credit_html"));
    L.control.scale({ imperial: false }).addTo(map);
    scene = new SceneMap(map, element("div", "cerlab-key", right), { hidden: hide, onPick: pick, onToggle: report });
    if (bounds) map.fitBounds(bounds, { animate: false });
    else scene.fit(ground.box);
    map.on("moveend", report);
    scene.draw(backdrop, ground, frame.overlay);
    addTileSwitch(map);
  }

  function addTileSwitch(map) {
    const { source, on } = model.get("tiles");
    const button = Object.assign(L.DomUtil.create("button", "cerlab-switch"), { textContent: "Tiles" });
    button.title = `A background from ${source.host}, which learns which area you look at`;
    const turn = (isOn) => {
      button.setAttribute("aria-pressed", (wantsTiles = isOn));
      scene.setTiles(isOn ? source : null);
      report();
    };
    button.onclick = () => turn(!wantsTiles);
    L.DomEvent.disableClickPropagation(button);
    Object.assign(L.control({ position: "topright" }), { onAdd: () => button }).addTo(map);
    turn(model.get("viewport").tiles ?? on);
  }

  // Brings a newly selected episode into both views, at the zoom that they have.
  async function reveal({ key, x, x2 }) {
    if (key === focused) return;
    focused = key;
    const zoom = timeline.zoom;
    if (zoom && (x2 < zoom[0] || x > zoom[1])) {
      await timeline.view.signal("zoom_x", zoom.map((end) => end + x - (zoom[0] + zoom[1]) / 2)).runAsync();
    }
    const path = frame.overlay?.layers.flatMap((layer) => layer.paths.filter((_, i) => layer.ids[i] === frame.overlay.picked))[0];
    if (path) scene.map.panInside(scene.map.unproject(path.slice(0, 2), WORLD_ZOOM), { padding: [30, 30] });
  }

  const draw = serial(async () => {
    if (!el.clientWidth) return;
    frame = JSON.parse(model.get("frame"));
    if (frame.overlay) {
      backdrop ??= JSON.parse(model.get("backdrop"));
      ground ??= JSON.parse(model.get("ground"));
      if (!scene) makeMap();
      scene.map.invalidateSize();
      scene.draw(backdrop, ground, frame.overlay);
    }
    beside.hidden = !frame.chart && !frame.html;
    await timeline.draw(toWidth(frame.timeline, left.clientWidth - 16), model.get("viewport").zoom);
    chart.el.hidden = !frame.chart;
    words.innerHTML = frame.html ?? ""; // escaped by Python
    if (frame.chart) await chart.draw(toWidth(frame.chart, beside.clientWidth - 16));
    why.innerHTML = frame.why; // escaped by Python
    signals.el.hidden = !frame.signals;
    if (frame.signals) await signals.draw(toWidth(frame.signals, left.clientWidth - 16));
    await reveal(frame.focus);
    el.dataset.revision = frame.revision;
    atRest();
  });
  model.on("change:ground", () => (ground = null));
  model.on("change:backdrop", () => {
    backdrop = JSON.parse(model.get("backdrop"));
    scene?.draw(backdrop, scene.ground, scene.overlay);
  });
  model.on("change:frame", draw);
  const observer = new ResizeObserver(debounced(draw, 50));
  observer.observe(el);
  el.cerlab = { timeline, get scene() { return scene; } };
  return () => {
    observer.disconnect();
    timeline.view?.finalize();
    signals.view?.finalize();
    scene?.map.remove();
  };
}

// Vega-Lite fits no stack of charts to a width, so there the room for the axes is an estimate.
function toWidth(spec, width) {
  if (spec.vconcat) return { ...spec, vconcat: spec.vconcat.map((panel) => ({ ...panel, width: width - 80 })) };
  return { ...spec, width, autosize: { type: "fit-x", contains: "padding" } };
}

export default { render: renderLinkedViews };
