// Each task's metrics across the published runs. A line breaks where the task itself changed.
document.querySelectorAll(".trend").forEach((section, n) => {
  const systems = DATA.tasks[n].map(([name, runs]) => ({ name, runs }));
  const box = section.querySelector(".charts");
  const choice = section.querySelector(".metric");

  function options(width) {
    const metric = choice.value;
    const points = systems.filter((system) => system.on).flatMap((system) => system.runs
      .filter((run) => metric in run.metrics)
      .map((run) => ({ ...system, ...run, value: run.metrics[metric] })));
    const every = Math.ceil(DATA.runs.length / (width / 90));
    const ticks = d3.range(DATA.runs.length - 1, -1, -every);
    return {
      inset: 10,
      insetRight: 20,
      color: { type: "identity" },
      x: axis(null, { domain: [0, DATA.runs.length - 1], ticks, tickFormat: (run) => DATA.runs[run] }),
      y: axis(metric, { grid: true, nice: true, ticks: 5 }),
      marks: [
        Plot.line(points, { x: "run", y: "value", z: (p) => p.version + p.name, stroke: "colour", strokeWidth: 2 }),
        Plot.dot(points, { x: "run", y: "value", fill: "colour", r: DATA.runs.length > 60 ? 1.5 : 3 }),
        tip(points, "run", "value", (p) => `${p.name}\n${metric} ${fixed(p.value)}\n${DATA.runs[p.run]}`),
      ],
    };
  }

  const note = "A line breaks where the task's data or protocol changed.";
  const redraw = () => drawCharts(box, [{ title: `${choice.value} by commit`, note, options }]);
  setUpKey(section.querySelector(".key"), systems, redraw);
  choice.onchange = redraw;
  redraw();
  onWidthChange(box, redraw);
});
