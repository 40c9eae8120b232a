// The linked views. Python sends what to draw and where to look; the browser reports clicks and what is in view.
const AXIS_ROOM = 48; // the pixels that the timeline's axis takes, with its padding
const TIMELINE_SHARE = 0.52; // of the height, at most; the rest is for the list and the explanation

const PARTS = ["lanes", "beside", "explanation", "page", "status"]; // the traits that make a frame

// A function that gives the value of a trait of JSON. It is the same object for as long as the trait is the same.
function traitReader(model) {
  const read = {};
  return (name) => {
    const text = model.get(name);
    if (read[name]?.text !== text) read[name] = { text, value: JSON.parse(text) };
    return read[name].value;
  };
}

function renderLinkedViews({ model, el }) {
  el.classList.add("cerlab-figure", "cerlab-linked");
  const grid = element("div", "cerlab-grid", el);
  const part = traitReader(model);
  const send = (message) => model.send({ ...message, revision: frame.revision });
  const pick = (id) => send({ kind: "pick", id });
  const bar = new NavigationBar(grid, send);
  const sheet = element("div", "cerlab-sheet cerlab-lanes", grid);
  const legend = element("div", "cerlab-legend mathjax_ignore", sheet);
  const plot = element("div", "cerlab-chart cerlab-timeline", sheet);
  const ruler = element("div", "cerlab-ruler", sheet);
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
  let frame, map, move, legendHeight;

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
    view.addSignalListener("zoom_x", () => requestAnimationFrame(() => copyAxis(timeline, ruler)));
  });

  // Makes an `update` only if some of the `inputs` are not those with which it was made last.
  const drawn = {};
  async function ifChanged(name, inputs, update) {
    if (!drawn[name]?.every((input, i) => input === inputs[i])) await update();
    drawn[name] = inputs;
  }

  async function drawTimeline(hasMoved, width, fullHeight) {
    const { entries, notes, rowHeight, leastRowHeight, rows, mostRows, pickedRow } = frame.lanes;
    await ifChanged("legend", [JSON.stringify([entries, notes]), width], () => {
      drawLegend(legend, entries, notes);
      legendHeight = legend.offsetHeight;
    });
    const fullRoom = TIMELINE_SHARE * fullHeight - legendHeight - AXIS_ROOM;
    const roomFor = (count) => Math.round(Math.min(Math.max(count, 2) * rowHeight, Math.max(fullRoom, 2 * rowHeight)));
    const room = roomFor(rows.length);
    sheet.style.height = `${room + legendHeight + AXIS_ROOM}px`;
    // When a zoom leaves rows out, the explanation gets their room. The list must not move under the pointer.
    list.el.style.setProperty("--spare", `${roomFor(mostRows) - room}px`);
    const perRow = Math.max(leastRowHeight, Math.min(rowHeight, room / Math.max(rows.length, 1)));
    const params = [{ name: "rows", value: rows }, { name: "squeeze", value: perRow / rowHeight }];
    const spec = { ...frame.timeline, params, height: Math.floor(Math.max(perRow * rows.length, room)) };
    await timeline.draw(toWidth(spec, width - 14), hasMoved ? (model.get("viewport").zoom ?? null) : undefined);
    await ifChanged("ruler", [timeline.view, spec.height, room, `${timeline.view.origin()} ${timeline.zoom}`], () => copyAxis(timeline, ruler));
    await ifChanged("row", [frame.focus.key, pickedRow], () => pickedRow === null || (plot.scrollTop = pickedRow * perRow - room / 2));
  }

  async function drawPane(hasMoved, width) {
    if (frame.overlay) {
      map ??= new MapPane(beside, model, part, pick, report);
      map.draw(frame, hasMoved || !map.scene.overlay);
    } else {
      map = map?.remove();
    }
    chart.el.hidden = !frame.chart;
    await ifChanged("words", [frame.html], () => (words.innerHTML = frame.html ?? "")); // escaped by Python
    if (frame.chart) await ifChanged("chart", [frame.chart, width], () => chart.draw(toWidth(frame.chart, width - 20)));
  }

  async function drawExplanation(width) {
    await ifChanged("why", [frame.why], () => (why.innerHTML = frame.why)); // escaped by Python
    await ifChanged("focus", [frame.focus.key], () => (explanation.scrollTop = 0));
    signals.el.hidden = explanation.firstChild.hidden = !frame.signals;
    if (frame.signals) await ifChanged("signals", [frame.signals, width], () => signals.draw(toWidth(frame.signals, width - 24)));
  }

  const draw = serial(async () => {
    if (!el.clientWidth) return;
    frame = Object.assign({}, ...PARTS.map(part));
    const hasMoved = frame.move !== move;
    grid.classList.toggle("cerlab-alone", !frame.overlay && !frame.chart && !frame.html);
    // All is measured before anything is drawn, or the page would be laid out several times.
    const [left, right, below, height] = [sheet.offsetWidth, beside.offsetWidth, explanation.offsetWidth, el.clientHeight];
    await ifChanged("timeline", [frame.timeline, frame.move, left, height], () => drawTimeline(hasMoved, left, height));
    await drawPane(hasMoved, right);
    await drawExplanation(below);
    await ifChanged("list", [frame.list], () => list.draw(frame.list));
    bar.draw(frame.navigation, frame.list);
    move = frame.move;
    if (el.dataset.revision !== String(frame.revision)) el.dataset.revision = frame.revision;
    report();
  });
  model.on("change:backdrop", () => map?.drawBackdrop());
  model.on("change:status", draw);
  // The timeline of a crowd comes ahead of the rest of its frame.
  model.on("change:lanes", () => part("status").revision === frame?.revision && draw());
  const observer = new ResizeObserver(debounced(draw, 50));
  observer.observe(el);
  el.cerlab = { timeline, chart, get scene() { return map?.scene; } };
  return () => {
    observer.disconnect();
    for (const { view } of [timeline, signals, chart]) view?.finalize();
    map?.remove();
  };
}

// Rows that must be scrolled would take the axis out of sight, so a copy of it stays on the `ruler` below them.
function copyAxis({ el, view }, ruler) {
  ruler.replaceChildren();
  if (el.scrollHeight <= el.clientHeight) return;
  const canvas = el.querySelector("canvas");
  const sharpness = canvas.width / canvas.clientWidth;
  const top = Math.floor((view.padding().top + view.origin()[1] + view.height()) * sharpness);
  const copy = Object.assign(element("canvas", "", ruler), { width: canvas.width, height: canvas.height - top });
  copy.style.width = `${canvas.clientWidth}px`;
  copy.getContext("2d").drawImage(canvas, 0, -top);
}

// The legend is plain text, which wraps to any width.
function drawLegend(el, entries, notes) {
  el.replaceChildren();
  for (const { label, symbol, color } of entries) element("span", "", el).append(swatch(symbol, color), label);
  element("span", "cerlab-note", el).textContent = notes.join(" ");
}

// Vega-Lite fits no stack of charts to a width, so there the room for the axes is an estimate.
function toWidth(spec, width) {
  const margin = spec.usermeta?.margin ?? 80;
  if (spec.vconcat) return { ...spec, vconcat: spec.vconcat.map((panel) => ({ ...panel, width: width - margin })) };
  return { ...spec, width, autosize: { type: "fit-x", contains: "padding" } };
}
