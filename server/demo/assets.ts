const page = `
:root {
  color-scheme: light dark;
  --page: light-dark(#f6f7f9, #121519);
  --card: light-dark(#fff, #1b2027);
  --line: light-dark(#d9dde3, #363e49);
  --ink: light-dark(#191d23, #e8ebef);
  --soft: light-dark(#555f6d, #a4aebb);
  --accent: light-dark(#1d4fc4, #93b4ff);
}
* { box-sizing: border-box; }
body { max-width: 76rem; margin: auto; padding: 1rem; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
header, .progress { display: flex; flex-wrap: wrap; gap: .5rem 1rem; align-items: center; }
header { justify-content: space-between; }
main { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)); gap: 0 2rem; }
h1, h3, p { margin: 0; }
h1 { font-size: 1.4rem; }
h2 { margin: 1.5rem 0 .5rem; font-size: 1.05rem; }
h3 { font-size: 1rem; }
a { color: var(--accent); }
article, details, form, table, .empty { width: 100%; margin-bottom: .6rem; padding: .75rem 1rem;
  border: 1px solid var(--line); border-radius: 8px; background: var(--card); }
summary { cursor: pointer; }
.aside, .empty, th { color: var(--soft); font-size: .875rem; }
.written { margin-top: .5rem; white-space: pre-wrap; }
.progress { margin-top: .75rem; font-size: .875rem; }
.button { padding: .4rem .8rem; border: 0; border-radius: 6px; background: var(--accent); color: var(--card);
  font: inherit; font-weight: 600; text-decoration: none; cursor: pointer; justify-self: start; }
form, label { display: grid; gap: .6rem; }
label { gap: .15rem; }
input, textarea { width: 100%; padding: .4rem .5rem; border: 1px solid var(--soft); border-radius: 6px;
  background: none; font: inherit; resize: vertical; }
table { padding: .5rem; border-spacing: .4rem .15rem; font-size: .8125rem; }
td:not(:last-child) { white-space: nowrap; }
caption, th { text-align: start; font-weight: 600; white-space: nowrap; }`;

const bar = `
.demo-bar { padding: .4rem 1rem; background: #1c2b4d; color: #fff; font: 14px/1.5 system-ui, sans-serif;
  text-align: center; }
.demo-bar a { color: inherit; font-weight: 600; text-decoration: underline; }`;

/** Submits a ticket once. Replaces only a section that changed, and keeps an expanded notification expanded. */
const live = `
let isSubmitted = false;
addEventListener("pageshow", () => (isSubmitted = false));
addEventListener("input", () => (isSubmitted = false));
addEventListener("submit", (event) => {
  if (isSubmitted) event.preventDefault();
  isSubmitted = true;
});

const sections = (root) => [...root.querySelectorAll("[data-live]")];
const shown = new Map(sections(document).map(({ id, innerHTML }) => [id, innerHTML]));
while (shown.size) {
  await new Promise((resolve) => setTimeout(resolve, 1000));
  const text = document.hidden ? "" : await fetch("/demo").then((answer) => answer.text()).catch(() => "");
  for (const section of sections(new DOMParser().parseFromString(text, "text/html"))) {
    if (shown.get(section.id) === section.innerHTML) continue;
    shown.set(section.id, section.innerHTML);
    for (const notice of section.querySelectorAll("details")) notice.open = document.getElementById(notice.id)?.open;
    document.getElementById(section.id).replaceWith(section);
  }
}`;

const icon = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">
<path d="M1 3h14v10H1zl7 6 7-6" fill="#fff" stroke="#1d4fc4" stroke-linejoin="round"/></svg>`;

export const ASSETS = {
  "page.css": { type: "text/css", text: page },
  "bar.css": { type: "text/css", text: bar },
  "live.js": { type: "text/javascript", text: live },
  "icon.svg": { type: "image/svg+xml", text: icon },
};
