// Keeps the picture and caption that follow a live view up to date, for they are all that a saved notebook shows of it.
const REST_MS = 2000; // Drawing the picture keeps Python busy, so it waits until the user has left off.
const REPORT_MS = 200; // By then the views have told Python of a zoom.
const PATIENCE_MS = 8000; // How long saving waits for a picture. A kernel that is gone must not keep the user from saving.
const OUTDATED = Symbol.for("cerlab.outdated");

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// Gives the function that a view calls whenever it has drawn something new.
function whenAtRest(model, el) {
  const notebook = model.widget_manager?.context; // Only JupyterLab and Jupyter Notebook have one.
  const outdated = notebook ? (notebook[OUTDATED] ??= holdSaving(notebook)) : new Set();
  let isDue = false;
  let changes = 0;

  async function refresh() {
    await pause(REPORT_MS);
    await ask(model, "ping"); // A slider holds its last value back until Python has dealt with the one before.
    const pictured = changes;
    isDue = false;
    const answer = await ask(model, "rest");
    if (notebook) replaceOutputs(notebook, answer);
    if (changes === pictured) outdated.delete(refresh);
  }

  function outdate() {
    changes += 1;
    outdated.add(refresh);
  }

  const wait = debounced(() => isDue && refresh(), REST_MS);
  const onInput = (event) => event.ctrlKey || event.metaKey || outdate();
  // The view is not yet on the page, and the observer tells when it is.
  new ResizeObserver(() => {
    const live = el.closest(".cerlab-live");
    live?.addEventListener("pointermove", wait, true);
    for (const kind of ["pointerdown", "keydown", "wheel"]) live?.addEventListener(kind, onInput, true);
  }).observe(el);
  return () => {
    isDue = true;
    outdate();
    wait();
  };
}

// Sends Python a message of some kind, and gives its answer.
function ask(model, kind) {
  const question = Math.random();
  return new Promise((resolve) => {
    model.on("msg:custom", function listen(answer) {
      if (answer.question !== question) return;
      model.off("msg:custom", listen);
      resolve(answer);
    });
    model.send({ kind, question });
  });
}

// Makes every way of saving a notebook wait for its outdated pictures. Gives the set of functions that refresh those.
function holdSaving(notebook) {
  const outdated = new Set();
  const save = notebook.save.bind(notebook);
  notebook.save = async (...options) => {
    const refreshed = Promise.allSettled([...outdated].map((refresh) => refresh()));
    outdated.clear();
    const isLate = await Promise.race([refreshed.then(() => false), pause(PATIENCE_MS).then(() => true)]);
    await save(...options);
    if (isLate) refreshed.then(() => notebook.isDisposed || save(...options));
  };
  return outdated;
}

// A page that was reloaded no longer knows which outputs Python's updates are for, so they are found by their view.
function replaceOutputs(notebook, { view, stills }) {
  for (const { outputs } of notebook.model.cells) {
    for (let at = 0; at + stills.length < (outputs?.length ?? 0); at++) {
      if (outputs.get(at).data[WIDGET]?.model_id !== view) continue;
      stills.forEach((still, i) => {
        const shown = outputs.get(at + 1 + i).data;
        const isSame = Object.entries(still.data).every(([kind, content]) => shown[kind] === content);
        if (!isSame) outputs.set(at + 1 + i, { output_type: "display_data", ...still });
      });
    }
  }
}
