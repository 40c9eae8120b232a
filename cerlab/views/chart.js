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

// A chart that is updated in place if only its data, its height or the values of its parameters changed, and
// otherwise built off screen and swapped in.
class Chart {
  constructor(el, onView = () => {}) {
    Object.assign(this, { el, onView, view: null, shape: "", sizes: "" });
  }

  // Keeps its zoom unless it is given another, which is null for the whole axis.
  async draw(spec, zoom = this.zoom) {
    const { datasets = {}, height, params = [], ...rest } = spec;
    const variables = params.filter((param) => "value" in param && !param.select);
    const shape = JSON.stringify([rest, params.map((param) => (variables.includes(param) ? param.name : param))]);
    const sizes = JSON.stringify([height, variables]);
    const canUpdate = shape === this.shape && (sizes === this.sizes || typeof height === "number");
    if (canUpdate) {
      for (const [name, rows] of Object.entries(datasets)) this.view.data(name, rows);
      if (sizes !== this.sizes) {
        for (const { name, value } of variables) this.view.signal(name, value);
        this.view.height(height).resize();
      }
      this.sizes = sizes;
      return this.zoomTo(zoom);
    }
    const holder = element("div", "");
    const { view } = await vegaEmbed(holder, spec, { renderer: "canvas", actions: false });
    // A legend wraps only once the plot's width is fitted, and then needs more room than it was given.
    if (spec.autosize) view.resize();
    this.view?.finalize();
    Object.assign(this, { view, shape, sizes });
    await this.zoomTo(zoom);
    this.el.replaceChildren(holder);
    this.onView(view);
  }

  zoomTo(zoom) {
    if (String(zoom) !== String(this.zoom) && this.zoomable) this.view.signal("zoom_x", zoom).resize();
    return this.view.runAsync();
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
