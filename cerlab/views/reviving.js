// Repairs what JupyterLab and anywidget do to widgets that take long to load, as after a reload or on a busy machine.
const ARRIVAL_MS = 1500; // By then the widgets that came with this one are known too.
const WIDGET = "application/vnd.jupyter.widget-view+json";
const REVIVED = Symbol.for("cerlab.revived");

// What anywidget takes for a widget that is drawn by `render`.
function revivable(render) {
  return { initialize: reviveViews, render: (view) => keepListening(view.model).then(() => render(view)) };
}

// If a widget's script is not loaded within 2 s, anywidget still draws it, but fails on every message from Python for
// good. Messages then go past it to the class that it extends, and Python is asked for the state that was missed.
async function keepListening(model) {
  const widget = model.set({}); // This changes nothing, and gives the real model behind anywidget's stand-in.
  const emptyMessage = { content: { data: {} } };
  const isDeaf = await widget?._handle_comm_msg?.(emptyMessage).then(() => false, () => true);
  if (!isDeaf || !widget.comm) return;
  const { _handle_comm_msg: handle } = Object.getPrototypeOf(Object.getPrototypeOf(widget));
  await new Promise((resolve) => {
    const request = widget.comm.send({ method: "request_state" });
    widget.comm.on_msg(async (message) => {
      await handle.call(widget, message);
      if (message.parent_header.msg_id === request) resolve();
    });
  });
}

// After a reload, JupyterLab may give up on its outputs just before their widgets arrive. It is then made to try again.
function reviveViews({ model }) {
  const manager = model.widget_manager;
  setTimeout(async () => {
    const isGivenUp = (output) => output.textContent.endsWith("model not found");
    if (![...document.querySelectorAll(".jp-OutputArea-output.jupyter-widgets")].some(isGivenUp)) return;
    for (const { outputs } of manager.context?.model.cells ?? []) {
      for (let at = 0; at < (outputs?.length ?? 0); at++) {
        const output = outputs.get(at);
        const id = output.data[WIDGET]?.model_id;
        if (!id || !manager.has_model(id)) continue;
        const widget = await manager.get_model(id);
        if (widget[REVIVED] || Object.keys(widget.views).length || outputs.get(at) !== output) continue;
        widget[REVIVED] = true;
        outputs.set(at, output.toJSON());
      }
    }
  }, ARRIVAL_MS);
}
