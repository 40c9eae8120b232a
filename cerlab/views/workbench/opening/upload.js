// A button that sends a file to Python, each piece once the one before has been written.
const PIECE_BYTES = 4_000_000;

function render({ model, el }) {
  const input = Object.assign(document.createElement("input"), { type: "file", hidden: true });
  const button = Object.assign(document.createElement("button"), { className: "jupyter-button", textContent: "Upload…" });
  const status = Object.assign(document.createElement("span"), { className: "cerlab-note mathjax_ignore" });
  el.classList.add("cerlab-upload");
  el.append(input, button, status);
  let onAnswer;
  model.on("msg:custom", (answer) => onAnswer?.(answer));

  async function send(file) {
    let offset = 0;
    do {
      status.textContent = `${Math.round((100 * offset) / (file.size || 1))}%`;
      const bytes = await file.slice(offset, offset + PIECE_BYTES).arrayBuffer();
      const answered = new Promise((resolve) => (onAnswer = resolve));
      model.send({ name: file.name, size: file.size, offset }, undefined, [bytes]);
      const { error } = await answered;
      if (error) return error;
      offset += PIECE_BYTES;
    } while (offset < file.size);
    return "";
  }

  button.onclick = () => input.click();
  input.onchange = async () => {
    if (!input.files.length) return;
    button.disabled = true;
    status.textContent = await send(input.files[0]).catch((error) => `The file cannot be read: ${error.message}`);
    button.disabled = false;
    input.value = ""; // So that the same file can be chosen again.
  };
}
