// The linked views. Python sends what to draw and where to look; the browser reports clicks and what is in view.
const AXIS_ROOM = 68; // the pixels that the timeline's legend and axis take, with their padding
const TIMELINE_SHARE = 0.52; // of the height, at most; the rest is for the list and the explanation

function renderLinkedViews({ model, el }) {
  el.classList.add("cerlab-figure", "cerlab-linked");
  const grid = element("div", "cerlab-grid", el);
  const send = (message) => model.send({ ...message, revision: frame.revision });
  const pick = (id) => send({ kind: "pick", id });
  const bar = new NavigationBar(grid, send);
  const sheet = element("div", "cerlab-sheet cerlab-lanes", grid);
  const legend = element("div", "cerlab-legend mathjax_ignore", sheet);
  const plot = element("div", "cerlab-chart cerlab-timeline", sheet);
  const list = new EpisodeList(grid, send);
  const explanation = element("div", "cerlab-explanation", grid);
  textButton(explanation, "Signals", "Scroll between the explanation and its signals", () => {
    explanation.scrollTop = explanation.scrollTop ? 0 : signals.el.offsetTop;
  });
  const why = element("div", "cerlab-why mathjax_ignore", explanation);
  const signals = new Chart(element("div", "cerlab-sheet cerlab-chart cerlab-signals", explanation));
  const beside = element("div", "cerlab-sheet cerlab-pane", grid);
  const chart = new Chart(element("div", "cerlab-chart", beside), (view) => {
    view.addEventListener("click", (_, item) => item?.datum?.id >= 0 && pick(item.datum.id));
  });
  const words = element("div", "cerlab-words mathjax_ignore", beside);
  let frame, map, move, focused;

  const atRest = whenAtRest(model, el);
  const report = debounced(() => {
    if (!el.clientWidth) return;
    const [known, viewport] = [model.get("viewport"), { zoom: timeline.zoom, ...map?.viewport }];
    // With no bounds the map is fitted to the new span, unless the user has put it somewhere.
    if (String(viewport.zoom) !== String(known.zoom ?? null) && !map?.isMovedByHand) delete viewport.bounds;
    if (JSON.stringify(viewport) !== JSON.stringify(known)) send({ kind: "viewport", viewport, move });
    atRest();
  }, 150);
  const timeline = new Chart(plot, (view) => {
    view.addEventListener("click", (_, item) => pick(item?.datum?.id ?? -1));
    view.addEventListener("dblclick", (_, item) => item?.datum?.id >= 0 && send({ kind: "go", id: item.datum.id }));
    view.addSignalListener("zoom_x", report);
  });

  // Makes an `update` only if the `parts` that it draws are not those it drew last.
  const drawn = {};
  async function ifChanged(name, parts, update) {
    const text = JSON.stringify(parts);
    if (drawn[name] !== text) await update();
    drawn[name] = text;
  }

  async function drawTimeline(hasMoved) {
    const { entries, notes, rowHeight, leastRowHeight, rows, mostRows, pickedRow } = frame.lanes;
    await ifChanged("legend", [entries, notes], () => drawLegend(legend, entries, notes));
    // The sheet is as high as all rows need, so that the list does not move when a zoom leaves some out.
    const height = Math.min(Math.max(mostRows, 2) * rowHeight + AXIS_ROOM, TIMELINE_SHARE * el.clientHeight);
    sheet.style.height = `${Math.round(height)}px`;
    const room = height - AXIS_ROOM + 20 - Math.max(20, legend.offsetHeight);
    const perRow = Math.max(leastRowHeight, Math.min(rowHeight, room / Math.max(rows.length, 1)));
    const size = { height: Math.floor(Math.max(perRow * rows.length, Math.min(room, 2 * rowHeight))), squeeze: perRow / rowHeight };
    const params = [{ name: "rows", value: rows }, { name: "squeeze", value: size.squeeze }];
    const spec = toWidth({ ...frame.timeline, height: size.height, params }, plot.offsetWidth - 14);
    await timeline.draw(spec, hasMoved ? (model.get("viewport").zoom ?? null) : undefined);
    if (frame.focus.key !== focused && pickedRow !== null) plot.scrollTop = pickedRow * perRow - room / 2;
    focused = frame.focus.key;
  }

  async function drawPane(hasMoved) {
    if (frame.overlay) {
      map ??= new MapPane(beside, model, pick, report);
      map.draw(frame, hasMoved || !map.scene.overlay);
    } else {
      map = map?.remove();
    }
    chart.el.hidden = !frame.chart;
    await ifChanged("words", frame.html, () => (words.innerHTML = frame.html ?? "")); // escaped by Python
    const spec = frame.chart && toWidth(frame.chart, beside.offsetWidth - 20);
    await ifChanged("chart", spec, () => spec && chart.draw(spec));
  }

  async function drawExplanation() {
    await ifChanged("why", frame.why, () => (why.innerHTML = frame.why)); // escaped by Python
    await ifChanged("focus", frame.focus.key, () => (explanation.scrollTop = 0));
    signals.el.hidden = explanation.firstChild.hidden = !frame.signals;
    const spec = frame.signals && toWidth(frame.signals, explanation.offsetWidth - 24);
    await ifChanged("signals", spec, () => spec && signals.draw(spec));
  }

  const draw = serial(async () => {
    if (!el.clientWidth) return;
    frame = JSON.parse(model.get("frame"));
    const hasMoved = frame.move !== move;
    grid.classList.toggle("cerlab-alone", !frame.overlay && !frame.chart && !frame.html);
    await drawTimeline(hasMoved);
    await drawPane(hasMoved);
    await drawExplanation();
    await ifChanged("list", frame.list, () => list.draw(frame.list));
    bar.draw(frame.navigation, frame.list);
    move = frame.move;
    el.dataset.revision = frame.revision;
    report();
  });
  model.on("change:backdrop", () => map?.drawBackdrop());
  model.on("change:frame", draw);
  const observer = new ResizeObserver(debounced(draw, 50));
  observer.observe(el);
  el.cerlab = { timeline, chart, get scene() { return map?.scene; } };
  return () => {
    observer.disconnect();
    for (const { view } of [timeline, signals, chart]) view?.finalize();
    map?.remove();
  };
}

// The legend is plain text, which wraps to any width.
function drawLegend(el, entries, notes) {
  el.replaceChildren();
  for (const { label, symbol, color } of entries) element("span", "", el).append(swatch(symbol, color), label);
  element("span", "cerlab-note", el).textContent = notes.join(" ");
}

// Vega-Lite fits no stack of charts to a width, so there the room for the axes is an estimate.
function toWidth(spec, width) {
  if (spec.vconcat) return { ...spec, vconcat: spec.vconcat.map((panel) => ({ ...panel, width: width - 80 })) };
  return { ...spec, width, autosize: { type: "fit-x", contains: "padding" } };
}

export default { render: renderLinkedViews };
