// The search of MkDocs needs a server. This one also works in pages that are opened from disk.
const SHOWN = 50;
const EXCERPT = 240; // Characters.

function excerpt(text, word) {
  const from = Math.max(0, text.toLowerCase().indexOf(word) - EXCERPT / 4);
  return (from > 0 ? "…" : "") + text.slice(from, from + EXCERPT) + "…";
}

function article(section, words) {
  const link = Object.assign(document.createElement("a"), { href: section.location, textContent: section.title });
  const heading = document.createElement("h3");
  heading.append(link, Object.assign(document.createElement("small"), { textContent: ` ${section.page}` }));
  const found = document.createElement("article");
  found.append(heading, Object.assign(document.createElement("p"), { textContent: excerpt(section.text, words[0]) }));
  return found;
}

// The sections that have all the words. Those with more of them in the title come first.
function search(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const count = (text) => words.filter((word) => text.toLowerCase().includes(word)).length;
  const found = SECTIONS.filter((section) => count(`${section.title} ${section.text}`) === words.length);
  found.sort((first, second) => count(second.title) - count(first.title));
  return words.length ? found.slice(0, SHOWN).map((section) => article(section, words)) : [];
}

function start(results) {
  const box = document.getElementById("mkdocs-search-query");
  box.value = new URLSearchParams(location.search).get("q") ?? "";
  box.oninput = () => {
    const articles = search(box.value);
    results.replaceChildren(...(articles.length ? articles : ["No section has these words."]));
  };
  box.oninput();
}

const results = document.getElementById("mkdocs-search-results");
if (results) {
  const sections = Object.assign(document.createElement("script"), { src: "search/sections.js" });
  sections.onload = () => start(results);
  document.head.append(sections);
}
