// What every page shares. Users' text only ever enters the page as text nodes.
const DATA = JSON.parse(document.getElementById("data").textContent);

/** An element, such as make("li.hit", {title: "…"}, "text", child). */
function make(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(3).filter(Boolean);
const fill = (element, ...children) => element.replaceChildren(...present(children));
const fixed = (value, digits = 4) => (value == null ? "–" : value.toFixed(digits));
const signed = (value, digits = 4) => (value < 0 ? "−" : "+") + fixed(Math.abs(value), digits);
const percent = (share) => `${share < -0.005 ? "−" : ""}${Math.abs(100 * share).toFixed(0)}%`;
const count = (number) => number.toLocaleString("en");
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const named = (entries, name) => entries.find((entry) => entry.name === name);
// Names are users' text, and "constructor" is in every object.
const own = (object, key) => (Object.hasOwn(object, key) ? object[key] : undefined);

/** Give a <select> its options, each a value or [value, label], and its choice. */
function offer(select, options, chosen) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  if (select.offered !== JSON.stringify(pairs)) fill(select, pairs.map(([value, label]) => new Option(label, value)));
  select.offered = JSON.stringify(pairs);
  select.value = chosen;
}

document.querySelector(".skip").onclick = () => document.querySelector("main").focus();

document.getElementById("theme").onclick = () => {
  const root = document.documentElement.style;
  const dark = root.colorScheme ? root.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.colorScheme = dark ? "light" : "dark";
};
