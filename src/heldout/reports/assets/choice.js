// What the address asks of a task, with a default for all that it leaves out or the task lacks.
class Choice {
  constructor(task, state) {
    this.task = task;
    const { systems, metrics } = task;
    this.system = named(systems, state.system) ?? named(systems, task.fallen) ?? systems[0];
    const { references } = this.system;
    /** What it can be held to: the references of its gate, and the other systems. */
    this.others = [...references, ...systems.filter((other) => other !== this.system && !named(references, other.name))];
    this.other = named(this.others, state.against) ?? references.find((each) => each.fallen)
      ?? this.others.find((each) => named(systems, each.name)) ?? this.others[0];
    const gravest = this.other?.fallen && this.other.checks[0];
    const asked = metrics.includes(state.metric);
    this.metric = asked ? state.metric : (gravest ? gravest.metric : metrics[0]);
    this.slice = task.slices.find((name) => name === (state.slice ?? (!asked && gravest ? gravest.slice : null)));
    this.order = ["losses", "wins", "name"].includes(state.order) ? state.order : "losses";
    this.typed = state.search ?? "";
    this.search = new Search(this.typed);
    this.query = state.query;
  }

  /** The state with every default written out, so that changing one thing moves nothing else. */
  with(changes) {
    const { task, system, other, metric, slice, order, typed, query } = this;
    const state = { task: task.name, system: system.name, against: other?.name, metric, slice };
    return { ...state, order: order !== "losses" && order, search: typed, query, ...changes };
  }

  /** The gate's check of the metric: on the slice if that is gated, or else on the whole task. */
  get check() {
    const checks = this.other?.checks?.filter((check) => check.metric === this.metric) ?? [];
    return checks.find((check) => check.slice === this.slice) ?? checks.find((check) => !check.slice);
  }

  /** The system, then any other, each with its place in an example's `sides`. */
  get sides() {
    const { systems } = this.task;
    const sideOf = (each) => ({
      name: each.name,
      seeds: named(systems, each.name)?.seeds,
      // A reference that scored the same throughout has no side of its own.
      place: each.side ?? (named(systems, each.name) ? systems.indexOf(named(systems, each.name)) : null),
    });
    return present([this.system, this.other]).map(sideOf).filter((side) => side.place != null);
  }

  /** The place, in a side's values, of the metric or else of the first that single queries have. */
  get column() {
    const find = (slice) => this.task.columns.findIndex((column) => column[0] === this.metric && column[1] === slice);
    return [find(this.slice), find(null), 0].find((place) => place >= 0);
  }

  sign(metric = this.metric) {
    return this.task.lower.includes(metric) ? -1 : 1;
  }
}
