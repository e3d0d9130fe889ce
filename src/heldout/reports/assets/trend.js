// The site's chart: a task's metric over the commits. It opens on the latest fall.
const trend = document.querySelector(".trend");
const falls = DATA.runs.toReversed().flatMap((run) => run.falls.map((fall) => ({ ...fall, run })));

/** A system's points, in stretches that end where it has no result or the task changed. */
function pointsOf(system, metric) {
  let stretch = 0, last = null;
  return system.points.filter((point) => metric in point.metrics).map((point) => {
    const run = DATA.runs[point.run];
    const { dirty, label } = DATA.steps[run.step];
    const skipped = DATA.steps.slice(last?.step + 1, run.step).some((step) => !step.dirty);
    const from = last && !skipped && last.version === point.version ? last : null;
    if (!from && !dirty) stretch += 1;
    const drawn = { ...point, system, step: run.step, value: point.metrics[metric], dirty, label, from, run, line: `${stretch} ${system.name}` };
    if (!dirty) last = drawn;
    return drawn;
  });
}

function trendChart(task, metric, chosenRun) {
  const points = task.systems.filter((system) => system.on).flatMap((system) => pointsOf(system, metric));
  const sign = task.lower.includes(metric) ? -1 : 1;
  const dropped = (p) => p.from && sign * (p.from.value - p.value) > 0.005 * Math.abs(p.from.value);
  const fallAt = (p) => falls.find((fall) => fall.task === task.name && fall.system === p.system.name
    && fall.run.step === p.step && (fall.label === metric || dropped(p)));
  // Runs stay red until a fall is mended or accepted. The commit to mark is the one where it happened.
  const ringed = d3.sort(points.filter(fallAt), (p) => -p.step, (p) => falls.indexOf(fallAt(p)));
  const asked = ringed.find((p) => fallAt(p).run.name === chosenRun) ?? ringed[0];
  const origin = (p) => (!dropped(p) && p.from && fallAt(p.from) ? origin(p.from) : p);
  const marked = asked ? [origin(asked)] : [];
  const change = (p) => (dropped(p) ? `${((100 * (p.value - p.from.value)) / Math.abs(p.from.value)).toFixed(1)}%` : fallAt(p).change);
  const linkOf = (p) => (fallAt(p) ? fallAt(p).run.page + fallAt(p).link : p.run.page + addressOf({ task: task.name }));
  const describe = (p) => `${p.system.name} at ${p.label}: ${metric} ${fixed(p.value)}`;
  const place = { x: "step", y: "value" }, colour = (p) => p.system.colour, tone = (p) => `var(--${fallAt(p).tone})`;
  const late = marked[0]?.step >= DATA.steps.length / 2;
  return {
    title: `${metric} by commit`,
    note: "A point opens its run, and a ring is a fall. A line breaks where a system has no result, or the task changed."
      + (points.some((p) => p.dirty) ? " A hollow point, at a commit with a +, had uncommitted changes." : ""),
    options: (width) => ({
      height: 320,
      insetTop: 30,
      insetBottom: 12,
      x: stepAxis(DATA.steps.map((each) => each.label), width),
      y: axis(metric, { grid: true, nice: true, ticks: 5 }),
      marks: [
        Plot.ruleX(marked, { x: "step", stroke: tone, strokeDasharray: "3 3" }),
        Plot.text(marked, {
          x: "step", text: (p) => `${p.label}: ${change(p)}`, fill: tone, fontWeight: 650,
          frameAnchor: "top", textAnchor: late ? "end" : "start", dx: late ? -6 : 6,
        }),
        Plot.line(points.filter((p) => !p.dirty), { ...place, z: "line", stroke: colour, strokeWidth: 2 }),
        Plot.link(points.filter((p) => p.dirty && p.from), {
          x1: (p) => p.from.step, y1: (p) => p.from.value, x2: "step", y2: "value", stroke: colour, strokeDasharray: "1 4",
        }),
        Plot.dot(ringed, { ...place, r: 9, stroke: tone }),
        Plot.dot(points, {
          ...place, r: DATA.steps.length > 60 ? 2 : 4, stroke: colour, fill: (p) => (p.dirty ? "var(--card)" : colour(p)),
          href: linkOf, ariaLabel: describe, className: "points",
        }),
        tip(points, "step", "value", describe),
      ],
    }),
  };
}

if (trend) {
  const box = trend.querySelector(".charts"), [taskChoice, metricChoice] = trend.querySelectorAll("select");
  let shown, arrived = false;
  follow((state) => {
    const task = named(DATA.tasks, state.task) ?? named(DATA.tasks, falls[0]?.task) ?? DATA.tasks[0];
    const ownFalls = falls.filter((fall) => fall.task === task.name);
    const metric = [state.metric, ownFalls[0]?.label].find((name) => task.metrics.includes(name)) ?? task.metrics[0];
    offer(taskChoice, DATA.tasks.map((each) => each.name), task.name);
    offer(metricChoice, task.metrics, metric);
    const isWanted = (system, n) => n < HIGHLIGHTED || ownFalls.some((fall) => fall.system === system.name);
    if (shown !== task) setUpKey(trend.querySelector(".key"), task.systems, () => draw(), isWanted);
    shown = task;
    drawCharts(box, [trendChart(task, metric, state.run)]);
    markNavigation((other) => other.task === task.name);
    if (state.task && !arrived) trend.scrollIntoView({ block: "nearest" });
    arrived = true;
  });
  addEventListener("hashchange", () => location.hash && trend.scrollIntoView({ block: "nearest" }));
  taskChoice.onchange = () => go({ task: taskChoice.value });
  metricChoice.onchange = () => go({ task: taskChoice.value, metric: metricChoice.value });
  onWidthChange(box, () => draw());
}
