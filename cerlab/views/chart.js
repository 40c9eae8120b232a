const vegaEmbed = globalThis.cerlabVegaEmbed;

function element(tag, className, parent) {
  const made = Object.assign(document.createElement(tag), { className });
  parent?.append(made);
  return made;
}

function debounced(action, milliseconds) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}

// Python redraws the notebook's picture, which keeps it busy. So it is asked only once the user has left off.
function whenAtRest(model, el) {
  let due = false;
  const wait = debounced(() => {
    if (due) model.send({ kind: "rest" });
    due = false;
  }, 2000);
  return () => {
    due = true;
    el.closest(".cerlab-live")?.addEventListener("pointermove", wait, true);
    wait();
  };
}

// Runs `task` once at a time; calls made meanwhile collapse into one more run.
function serial(task) {
  let running = false;
  let again = false;
  return async () => {
    again = true;
    if (running) return;
    running = true;
    try {
      while (again) {
        again = false;
        await task();
      }
    } finally {
      running = false;
    }
  };
}

// A chart that is updated in place if only its data changed, and otherwise built off screen and swapped in.
class Chart {
  constructor(el, onView = () => {}) {
    Object.assign(this, { el, onView, view: null, shape: "", axis: "" });
  }

  async draw(spec, zoom) {
    const { datasets = {}, ...rest } = spec;
    const shape = JSON.stringify(rest);
    if (shape === this.shape) {
      for (const [name, rows] of Object.entries(datasets)) this.view.data(name, rows);
      return this.view.runAsync();
    }
    const holder = element("div", "");
    const { view } = await vegaEmbed(holder, spec, { renderer: "canvas", actions: false });
    // A legend wraps only once the plot's width is fitted, and then needs more room than it was given.
    if (spec.autosize) await view.resize().runAsync();
    // A zoom outlives a change of the axis only if it lies within the new one.
    const domain = spec.layer?.[0].encoding?.x?.scale?.domain ?? [];
    const axis = JSON.stringify(domain);
    if (this.view) zoom = this.zoom;
    if (this.view && zoom && axis !== this.axis && !(domain[0] <= zoom[0] && zoom[1] <= domain[1])) zoom = null;
    this.view?.finalize();
    Object.assign(this, { view, shape, axis });
    if (zoom && this.zoomable) await view.signal("zoom_x", zoom).runAsync();
    this.el.replaceChildren(holder);
    this.onView(view);
  }

  get zoomable() {
    return "zoom_x" in this.view.getState({ data: () => false, signals: (name) => name === "zoom_x" }).signals;
  }

  get zoom() {
    return (this.view && this.zoomable && this.view.signal("zoom_x")?.map(Number)) || null;
  }
}

function renderChart({ model, el }) {
  el.classList.add("cerlab-figure", "cerlab-chart");
  const chart = new Chart(el);
  const atRest = whenAtRest(model, el);
  const draw = serial(() => chart.draw(JSON.parse(model.get("spec"))));
  model.on("change:spec", () => draw().then(atRest));
  draw();
  return () => chart.view?.finalize();
}
