// What every page shares. Users' text only ever enters the page as text nodes.
const DATA = JSON.parse(document.getElementById("data").textContent);
const HIGHLIGHTED = 5;

/** An element, such as make("li.hit", {title: "…"}, "text", child). */
function make(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat().filter(Boolean);
const fixed = (value, digits = 4) => (value == null ? "–" : value.toFixed(digits));
const palette = (n) => `var(--c${n % 8})`;

/** A button for each system, which switches its colour in the charts on and off. */
function setUpKey(key, systems, redraw) {
  systems.forEach((system, n) => {
    const button = make("button", { type: "button", title: system.name },
      make("i", {}, String(system.rank ?? "\u00a0")), make("span", {}, system.name));
    const show = (on) => {
      system.on = on;
      system.colour = on ? palette(n) : "var(--faint)";
      button.setAttribute("aria-pressed", on);
      button.style.setProperty("--tone", system.colour);
    };
    show(n < HIGHLIGHTED);
    button.onclick = () => { show(!system.on); redraw(); };
    key.append(button);
  });
}

/** Fill a box with charts, each {title, note, options(width)}, at the widths that they get. */
function drawCharts(box, charts) {
  const figures = charts.map(({ title, note }) =>
    make("figure", {}, make("figcaption", {}, make("b", {}, title), make("small", {}, note))));
  box.replaceChildren(...figures);
  const widths = figures.map((figure) => figure.clientWidth);
  charts.forEach(({ title, options }, n) => {
    const frame = { height: 270, marginLeft: 46, marginRight: 16, marginTop: 26, marginBottom: 38 };
    figures[n].append(Plot.plot({ width: widths[n], ariaLabel: title, ...frame, ...options(widths[n]) }));
  });
}

function onWidthChange(element, redraw) {
  let width = element.clientWidth;
  new ResizeObserver(() => {
    if (width !== element.clientWidth) requestAnimationFrame(redraw);
    width = element.clientWidth;
  }).observe(element);
}

const axis = (label, more) => ({ label, labelArrow: "none", tickSize: 0, tickPadding: 7, ...more });
const tip = (points, x, y, title) => Plot.tip(points, Plot.pointer({ x, y, title, lineWidth: 28 }));

document.getElementById("theme").onclick = () => {
  const root = document.documentElement.style;
  const dark = root.colorScheme ? root.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.colorScheme = dark ? "light" : "dark";
};

const reading = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    const link = document.querySelector(`nav a[href="#${target.id}"]`);
    link.ariaCurrent = isIntersecting ? "location" : null;
  }
}, { rootMargin: "-10% 0px -89% 0px" });
document.querySelectorAll("main > section").forEach((section) => reading.observe(section));
