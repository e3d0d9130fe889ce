// A task's charts. Each function describes one, or gives nothing if the task lacks its data.
const SLICE_TONES = ["var(--ink)", "var(--c6)", "var(--c1)", "var(--c3)", "var(--c4)", "var(--c5)"];

/** Gives the function that draws them for a metric. */
function setUpCharts(section, task) {
  const card = section.querySelector(".explore"), box = card.querySelector(".charts");
  const slicesOn = new Set(task.slices.slice(0, 2));
  let metric;
  const chartsOf = (name) => {
    const systems = task.systems.filter((system) => name in system.metrics);
    return present([
      againstFull(task, systems, name),
      againstCutoff(task, systems, name),
      bySlice(systems, name, slicesOn, redraw),
      againstTime(systems, name),
      ...task.beyond.filter((other) => other !== name).map((other) => againstMetric(task, systems, name, other)),
    ]);
  };
  const redraw = () => drawCharts(box, chartsOf(metric));
  card.hidden = !task.metrics.some((name) => chartsOf(name).length);
  setUpKey(card.querySelector(".key"), task.systems, redraw, (system, n) => n < HIGHLIGHTED || system.name === task.fallen);
  onWidthChange(box, redraw);
  return (wanted) => {
    if (wanted === metric) return;
    metric = wanted;
    redraw();
  };
}

/** A metric over the windows of a series. */
function setUpSeries(card, { metric, tasks, starts }) {
  const found = tasks.flatMap((name, step) => named(DATA.tasks, name).systems
    .filter((system) => metric in system.metrics).map((system) => ({ ...system, step, value: system.metrics[metric] })));
  const systems = d3.groups(found, (point) => point.name).map(([name, points]) => ({ name, points, hue: points[0].hue }));
  const options = (width) => {
    const points = highlightedLast(systems).flatMap((system) => tasks.map((_, step) =>
      ({ ...system, step, value: NaN, ...system.points.find((point) => point.step === step), colour: system.colour })));
    const end = (side) => (p) => p.intervals?.[metric]?.[side];
    return {
      x: stepAxis(starts, width),
      y: axis(metric, { grid: true, nice: true, ticks: 5 }),
      marks: [
        Plot.areaY(points, { x: "step", y1: end(0), y2: end(1), z: "name", fill: "colour", fillOpacity: 0.1 }),
        Plot.line(points, { x: "step", y: "value", z: "name", stroke: "colour", strokeWidth: 2 }),
        Plot.dot(points, { x: "step", y: "value", fill: "colour" }),
      ],
    };
  };
  const redraw = () => drawCharts(card.querySelector(".charts"), [{ title: `${metric} by window`, note: "Bands are 95% intervals.", options }]);
  setUpKey(card.querySelector(".key"), systems, redraw);
  redraw();
  onWidthChange(card, redraw);
}

const highlightedLast = (systems) => d3.sort(systems.toReversed(), (system) => system.on);
const shorten = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

/** A dot for each system, with its place on the leaderboard in it. */
function numberedDots(systems, x, y) {
  const layer = (group) => [
    Plot.dot(group, { x, y, r: 9.5, fill: "colour", stroke: "var(--card)" }),
    Plot.text(group, { x, y, text: "rank", fill: "var(--card)", fontWeight: 700, fontSize: 10.5 }),
  ];
  // One layer each, so that a dot hides the number of the dot under it.
  return highlightedLast(systems).map((system) => layer([system]));
}

function scatter(systems, metric, x, xAxis, describe) {
  const y = (system) => system.metrics[metric];
  const end = (side) => (system) => system.intervals[metric]?.[side];
  return () => ({
    inset: 12,
    x: xAxis,
    y: axis(metric, { grid: true, nice: true, ticks: 5 }),
    marks: [
      Plot.ruleX(systems, { x, y1: end(0), y2: end(1), stroke: "colour", strokeOpacity: 0.45, strokeWidth: 2 }),
      numberedDots(systems, x, y),
      tip(systems, x, y, (system) => `${system.name}\n${metric} ${fixed(y(system))}\n${describe(x(system))}`),
    ],
  });
}

function againstTime(systems, metric) {
  const timed = systems.filter((system) => system.seconds > 0);
  if (timed.length < 2) return null;
  const [low, high] = d3.extent(timed, (system) => Math.log10(system.seconds));
  const ticks = d3.range(Math.floor(low), Math.floor(high) + 2).map((power) => 10 ** power);
  const scale = axis("seconds", { type: "log", domain: d3.extent(ticks), ticks, tickFormat: ",~r" });
  return {
    title: "Quality against time",
    note: "Fitting and ranking, on a log scale; cached embeddings count as free. Lines are 95% intervals.",
    options: scatter(timed, metric, (system) => system.seconds, scale, (time) => `${fixed(time, 2)} s`),
  };
}

function againstMetric(task, systems, metric, other) {
  const measured = systems.filter((system) => other in system.metrics);
  if (measured.length < 2) return null;
  const scale = axis(other, { nice: true, ticks: 5 });
  return {
    title: `${metric} against ${other}`,
    note: `Better is further ${task.lower.includes(other) ? "left" : "right"}, and ${task.lower.includes(metric) ? "lower" : "higher"}.`,
    options: scatter(measured, metric, (system) => system.metrics[other], scale, (value) => `${other} ${fixed(value)}`),
  };
}

function againstCutoff(task, systems, metric) {
  const measure = task.measures[metric];
  const curveOf = (system) => own(system.curves, measure) ?? [];
  const drawn = systems.filter((system) => curveOf(system).length > 1);
  if (!drawn.length) return null;
  return {
    title: `${measure} against the cutoff k`,
    note: "How the score moves as the list gets longer.",
    figures: drawn.map((system) => [system.name, curveOf(system).map(([k, value]) => `@${k}\u00a0${fixed(value)}`).join(" · ")]),
    options() {
      const points = highlightedLast(drawn).flatMap((system) =>
        curveOf(system).map(([k, value]) => ({ ...system, k, value })));
      return {
        insetRight: 8,
        x: axis("k", { type: "log", ticks: [...new Set(points.map((point) => point.k))], tickFormat: "d" }),
        y: axis(`${measure}@k`, { grid: true, zero: true, nice: true, ticks: 5 }),
        marks: [
          Plot.line(points, { x: "k", y: "value", z: "name", stroke: "colour", strokeWidth: (p) => (p.on ? 2 : 1) }),
          tip(points, "k", "value", (p) => `${p.name}\n${measure}@${p.k} ${fixed(p.value)}`),
        ],
      };
    },
  };
}

function bySlice(systems, metric, slicesOn, redraw) {
  const all = new Map(systems.flatMap((system) => Object.entries(system.slices)));
  const offered = [...all.keys()].filter((name) => metric in all.get(name).metrics);
  if (!offered.length) return null;
  const names = offered.filter((name) => slicesOn.has(name));
  const tone = (name) => (slicesOn.has(name) ? SLICE_TONES[offered.indexOf(name) % SLICE_TONES.length] : "var(--line)");
  const points = systems.flatMap((system, row) => names.flatMap((slice, n) => {
    const scores = system.slices[slice];
    if (scores?.metrics?.[metric] === undefined) return [];
    const [low, high] = scores.intervals[metric] ?? [];
    const y = row + (n - (names.length - 1) / 2) * (0.6 / names.length);
    return { name: system.name, slice, y, value: scores.metrics[metric], low, high, tone: tone(slice) };
  }));
  const swatch = (name, n) => make("button.swatch", {
    type: "button",
    style: `--tone: ${tone(name)}`,
    "aria-pressed": slicesOn.has(name),
    onclick({ target }) {
      const box = target.closest(".charts");
      if (!slicesOn.delete(name)) slicesOn.add(name);
      redraw();
      box.querySelectorAll(".swatch")[n].focus();
    },
  }, name);
  return {
    title: `${metric} by slice`,
    note: offered.map(swatch),
    options(width) {
      const marginLeft = Math.min(width * 0.4, 170, 30 + 6.5 * d3.max(systems, (system) => system.name.length));
      const label = (row) => shorten(`${systems[row].rank}. ${systems[row].name}`, Math.floor(marginLeft / 6.3));
      return {
        marginLeft,
        marginTop: 6,
        height: Math.max(270, 44 + systems.length * (8 + 7 * names.length)),
        x: axis(metric, { grid: true, nice: true, ticks: 4 }),
        y: { axis: null, domain: [systems.length - 0.5, -0.5] },
        marks: [
          Plot.axisY(d3.range(systems.length), { text: label, label: null, tickSize: 0, textAnchor: "start", dx: 3 - marginLeft }),
          Plot.ruleY(points, { y: "y", x1: "low", x2: "high", stroke: "tone", strokeOpacity: 0.35, strokeWidth: 2 }),
          Plot.dot(points, { x: "value", y: "y", fill: "tone", r: 3.2 }),
          tip(points, "value", "y", (p) => `${p.name}\n${p.slice}: ${fixed(p.value)}\n${fixed(p.low)} to ${fixed(p.high)}`),
        ],
      };
    },
  };
}

function againstFull(task, systems, metric) {
  const both = systems.filter((system) => metric in system.full);
  if (!both.length) return null;
  const sign = task.lower.includes(metric) ? 1 : -1;
  const [full, sampled] = [(system) => system.full[metric], (system) => system.metrics[metric]];
  const swapped = (a) => both.some((b) => (full(a) - full(b)) * (sampled(a) - sampled(b)) < 0);
  return {
    title: "Full catalogue against sampled negatives",
    note: `By ${metric}. ${task.orders[metric]}`,
    options(width) {
      const place = (value) => {
        const order = d3.sort(both, (system) => sign * value(system), (system) => sign * (full(system) + sampled(system)));
        return (system) => order.indexOf(system);
      };
      const [left, right] = [place(full), place(sampled)];
      const marginRight = Math.min(width * 0.52, 230);
      const label = (system) => `${fixed(sampled(system))}  ${shorten(system.name, Math.floor((marginRight - 58) / 6.3))}`;
      return {
        marginLeft: 58,
        marginRight,
        marginBottom: 4,
        height: Math.max(270, 30 + 23 * both.length),
        x: { axis: "top", domain: [0, 1], ticks: [0, 1], tickSize: 0, tickFormat: (x) => (x ? "sampled" : "full") },
        y: { axis: null, domain: [both.length - 0.5, -0.5] },
        marks: [
          Plot.link(both, { x1: 0, x2: 1, y1: left, y2: right, curve: "bump-x", stroke: "colour", strokeWidth: (s) => (swapped(s) ? 2 : 1) }),
          numberedDots(both, 0, left),
          numberedDots(both, 1, right),
          Plot.text(both, { x: 0, y: left, text: (system) => fixed(full(system)), textAnchor: "end", dx: -15 }),
          Plot.text(both, { x: 1, y: right, text: label, textAnchor: "start", dx: 15 }),
        ],
      };
    },
  };
}
