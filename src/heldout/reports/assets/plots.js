// What all charts share. A system's `hue` is the same wherever it is drawn.
const HIGHLIGHTED = 5;

/** A button for each system, which switches its colour in the charts on and off. */
function setUpKey(key, systems, redraw, isWanted = (system, n) => n < HIGHLIGHTED) {
  fill(key, systems.map((system, n) => {
    const button = make("button", { type: "button" }, make("i", {}, String(system.rank ?? "\u00a0")), make("span", {}, system.name));
    const show = (on) => {
      system.on = on;
      system.colour = on ? `var(--c${system.hue})` : "var(--faint)";
      button.setAttribute("aria-pressed", on);
      button.style.setProperty("--tone", system.colour);
    };
    show(isWanted(system, n));
    button.onclick = () => { show(!system.on); redraw(); };
    return button;
  }));
}

/** Fill a box with charts, each {title, note, options(width), figures}, at the widths that they get. */
function drawCharts(box, charts) {
  const figures = charts.map(({ title, note }) =>
    make("figure", {}, make("figcaption", {}, make("b", {}, title), make("small", {}, note))));
  fill(box, figures);
  const widths = figures.map((figure) => figure.clientWidth);
  charts.forEach(({ title, options, figures: rows }, n) => {
    const frame = { height: 270, marginLeft: 46, marginRight: 16, marginTop: 26, marginBottom: 38, color: { type: "identity" } };
    figures[n].append(Plot.plot({ width: widths[n], ariaLabel: title, ...frame, ...options(widths[n]) }));
    if (rows) figures[n].append(figuresOf(rows));
  });
}

/** For the keyboard and the phone, the numbers that no table of the page has: [name, text] pairs. */
const figuresOf = (rows) => make("details.numbers", {}, make("summary", {}, "The figures"),
  make("dl", {}, rows.map(([name, text]) => [make("dt", {}, name), make("dd", {}, text)])));

function onWidthChange(element, redraw) {
  let width = element.clientWidth;
  new ResizeObserver(() => {
    if (element.clientWidth && width !== element.clientWidth) requestAnimationFrame(redraw);
    width = element.clientWidth || width;
  }).observe(element);
}

const axis = (label, more) => ({ label, labelArrow: "none", tickSize: 0, tickPadding: 7, ...more });
const tip = (points, x, y, title) => Plot.tip(points, Plot.pointer({ x, y, title, lineWidth: 14 }));

/** An axis of steps, such as commits, with as many of their labels as fit. The last always shows. */
function stepAxis(labels, width) {
  const ticks = d3.range(labels.length - 1, -1, -Math.ceil(labels.length / (width / 95)));
  return axis(null, { domain: [-0.4, labels.length - 0.6], ticks, tickFormat: (step) => labels[step] });
}
