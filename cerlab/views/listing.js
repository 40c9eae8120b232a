// The list of episodes, and the bar that steps through them. Both `send` Python what the user asked for.
const COLUMNS = { fluent: "Episode", entity: "Of", start: "Start", length: "Length" };

const inFigures = (number) => number.toLocaleString("en");

function textButton(parent, textContent, title, onclick) {
  return Object.assign(element("button", "", parent), { textContent, title, onclick });
}

// A square, or a small symbol. Its path and color come from our own style, never from the data.
function swatch(symbol, color) {
  const made = element("span", "cerlab-swatch");
  made.style.background = color ?? "currentColor";
  if (symbol) made.style.maskImage = `url("data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' viewBox='-1.1 -1.1 2.2 2.2'><path d='${symbol}'/></svg>")`;
  return made;
}

class EpisodeList {
  constructor(parent, send) {
    const el = (this.el = element("div", "cerlab-list mathjax_ignore", parent));
    this.scroller = Object.assign(element("div", "", el), { tabIndex: 0 });
    this.table = element("table", "", this.scroller);
    const head = this.table.createTHead().insertRow();
    this.heads = Object.entries(COLUMNS).map(([by, title]) => {
      const cell = element("th", `cerlab-${by}`, head);
      textButton(cell, title, "Sort by this column", () => send({ kind: "sort", by }));
      return [by, cell];
    });
    this.body = this.table.createTBody();
    this.foot = element("footer", "", el);
    this.range = element("span", "", this.foot);
    this.earlier = textButton(this.foot, "‹", "The page before", () => send({ kind: "page", step: -1 }));
    this.later = textButton(this.foot, "›", "The page after", () => send({ kind: "page", step: 1 }));
    this.body.onclick = ({ target }) => send({ kind: "go", id: target.closest("tr").row.id });
    this.scroller.onkeydown = (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!step) return;
      event.preventDefault();
      event.stopPropagation(); // The notebook would go to another cell.
      send({ kind: "step", step });
    };
  }

  draw({ rows, first, total, picked, number, by, descending }) {
    for (const [name, cell] of this.heads) cell.ariaSort = name !== by ? null : descending ? "descending" : "ascending";
    this.table.classList.toggle("cerlab-nameless", rows.every((row) => !row.entity));
    while (this.body.rows.length > rows.length) this.body.deleteRow(-1);
    rows.forEach((row, index) => this.fill(this.body.rows[index] ?? this.addLine(), row, row.id === picked));
    this.foot.hidden = rows.length === total;
    this.range.textContent = `${inFigures(first + 1)} to ${inFigures(first + rows.length)} of ${inFigures(total)}`;
    [this.earlier.disabled, this.later.disabled] = [first === 0, first + rows.length === total];
    const place = [first, number, by, descending].join();
    if (place !== this.place) this.scrollTo(this.body.querySelector("[aria-selected=true]"));
    this.place = place;
  }

  addLine() {
    const line = this.body.insertRow();
    for (const name in COLUMNS) element("td", `cerlab-${name}`, line).append("");
    line.firstChild.prepend(swatch());
    line.onpointerenter = () => (line.title = line.row.tip);
    return line;
  }

  // Only what differs is written: new lines for each move of a slider would take longer than the map.
  fill(line, row, isPicked) {
    const before = line.row ?? {};
    Object.keys(COLUMNS).forEach((name, i) => row[name] !== before[name] && (line.cells[i].lastChild.data = row[name]));
    if (row.symbol !== before.symbol || row.color !== before.color) line.firstChild.firstChild.replaceWith(swatch(row.symbol, row.color));
    if (line.ariaSelected !== String(isPicked)) line.ariaSelected = isPicked;
    line.row = row;
  }

  // scrollIntoView would scroll the notebook too.
  scrollTo(line) {
    const { scroller } = this;
    if (!line) return void (scroller.scrollTop = 0);
    const lowest = line.offsetTop + line.offsetHeight - scroller.clientHeight;
    scroller.scrollTop = Math.max(lowest, Math.min(scroller.scrollTop, line.offsetTop - this.table.tHead.offsetHeight));
  }
}

class NavigationBar {
  constructor(parent, send) {
    const el = element("div", "cerlab-navigation", parent);
    this.previous = textButton(el, "Previous", "Go to the episode before, in the list's order", () => send({ kind: "step", step: -1 }));
    this.next = textButton(el, "Next", "Go to the episode after, in the list's order", () => send({ kind: "step", step: 1 }));
    this.back = textButton(el, "Back", "Return to the view that you left", () => send({ kind: "back" }));
    this.all = textButton(el, "Show all", "Zoom out to the whole time", () => send({ kind: "all" }));
    this.strip = element("div", "cerlab-overview", el);
    this.strip.title = "The episodes over the whole time, and the part that is in view. Click to go there.";
    this.strip.innerHTML = '<svg preserveAspectRatio="none"><path/></svg>';
    this.window = element("div", "", this.strip);
    this.strip.onclick = ({ clientX }) => {
      const { x, width } = this.strip.getBoundingClientRect();
      send({ kind: "jump", share: (clientX - x) / width });
    };
    this.status = element("span", "cerlab-status", el);
  }

  draw({ counts, shares, status, canGoBack }, { number, total }) {
    this.previous.disabled = !total || number === 0;
    this.next.disabled = !total || number === total - 1;
    this.back.disabled = !canGoBack;
    this.all.disabled = this.window.hidden = !shares;
    this.status.textContent = status;
    const most = Math.max(...counts);
    const columns = counts.map((count, at) => (count ? `M${at},1h1v${-0.3 - (0.7 * count) / most}h-1Z` : ""));
    this.strip.firstChild.setAttribute("viewBox", `0 0 ${counts.length} 1`);
    this.strip.querySelector("path").setAttribute("d", columns.join(""));
    if (shares) this.window.style.cssText = `left: ${100 * shares[0]}%; width: ${100 * (shares[1] - shares[0])}%`;
  }
}
