// A text area over a copy of its lines, which shows their numbers and the mark on an error.
function render({ model, el }) {
  el.classList.add("cerlab-editor");
  el.innerHTML = '<div><pre aria-hidden="true"></pre><textarea aria-label="Rules" wrap="off" spellcheck="false"></textarea></div>';
  const [lines, area] = [el.querySelector("pre"), el.querySelector("textarea")];
  lines.className = "mathjax_ignore";

  function drawLines() {
    const [row, column] = model.get("mark");
    lines.replaceChildren(...area.value.split("\n").map((text, index) => {
      const line = Object.assign(document.createElement("div"), { textContent: text });
      if (index + 1 !== row) return line;
      line.className = "cerlab-marked";
      if (column) {
        const characters = [...text]; // as Python counts them
        const spot = Object.assign(document.createElement("mark"), { textContent: characters[column - 1] ?? " " });
        line.replaceChildren(characters.slice(0, column - 1).join(""), spot, characters.slice(column).join(""));
      }
      return line;
    }));
  }

  function showValue() {
    if (area.value !== model.get("value")) area.value = model.get("value");
    drawLines();
  }

  function goToMark() {
    const marked = lines.querySelector(".cerlab-marked");
    if (!marked) return;
    el.scrollTop = marked.offsetTop - el.clientHeight / 2;
    el.scrollLeft = (marked.querySelector("mark")?.offsetLeft ?? 0) - el.clientWidth / 2;
  }

  area.oninput = () => {
    model.set("value", area.value);
    model.save_changes();
  };
  area.onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey || event.shiftKey)) return;
    event.preventDefault();
    event.stopPropagation(); // The notebook would run the cell again.
    model.send({ kind: "apply", text: area.value });
  };
  model.on("change:value", showValue);
  model.on("change:mark", drawLines);
  model.on("msg:custom", goToMark);
  showValue();
}
