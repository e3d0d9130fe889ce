// The report shows one view at a time: the overview, a task, or the help.
const HUES = new Map(DATA.hues);
for (const system of DATA.tasks.flatMap((task) => task.systems)) system.hue = HUES.get(system.name);

class TaskView {
  constructor(section, task) {
    Object.assign(this, { section, task, panel: section.querySelector(".comparison") });
    setUpLeaderboard(section);
    this.drawCharts = setUpCharts(section, task);
    section.addEventListener("input", ({ target }) => target.name && this.change(target.name, target.value));
  }

  /** Another system shows the same query. A new search, order, metric or slice starts from its first. */
  change(name, value) {
    const query = ["system", "against"].includes(name) ? this.opened : null;
    const typingOn = name === "search" && Boolean(this.choice.typed);
    go(this.choice.with({ [name]: value, query }), { replace: typingOn });
  }

  show(state) {
    const choice = (this.choice = new Choice(this.task, state));
    for (const select of this.section.querySelectorAll("[name=metric]")) select.value = choice.metric;
    for (const table of this.section.querySelectorAll("[data-metric]")) table.hidden = table.dataset.metric !== choice.metric;
    if (this.panel) this.compare(choice);
    this.drawCharts(choice.metric);
  }

  compare(choice) {
    const { task, panel } = this, select = (name) => panel.querySelector(`[name=${name}]`);
    offer(select("system"), task.systems.map((system) => system.name), choice.system.name);
    offer(select("against"), choice.others.map((other) => other.name), choice.other?.name);
    select("against").parentElement.hidden = !choice.other;
    offer(select("slice"), [["", `All ${task.nouns[1]}`], ...task.slices], choice.slice ?? "");
    fill(panel.querySelector(".verdict"), verdictOf(choice));
    if (task.examples.length) this.opened = showQueries(panel, choice);
  }
}

const sections = document.querySelectorAll("main > section");
const views = new Map();
let visible;

follow((state) => {
  const place = DATA.tasks.findIndex((task) => task.name === state.task);
  const name = state.view === "help" ? "help" : "overview";
  const section = place < 0 ? document.getElementById(name) : document.querySelectorAll(".task")[place];
  for (const other of sections) other.hidden = other !== section;
  const lost = document.getElementById("lost");
  lost.hidden = !state.task || place >= 0;
  lost.textContent = `The link is to the task ${state.task}, which this report does not have.`;
  if (!views.has(section)) {
    views.set(section, place < 0 ? null : new TaskView(section, DATA.tasks[place]));
    section.querySelectorAll(".series").forEach((box, n) => setUpSeries(box, DATA.series[n]));
    section.addEventListener("toggle", () => fitTables(section), true);
    onWidthChange(section, () => fitTables(section));
  }
  const view = views.get(section);
  view?.show(state);
  fitTables(section);
  markNavigation((other) => (place < 0 ? other.view === name : other.task === state.task));
  if (visible !== section) {
    if (visible) document.querySelector("main").focus({ preventScroll: true });
    scrollTo(0, 0);
    const target = state.query || state.search ? ".browser" : state.system && !view?.task.fallen ? ".comparison" : null;
    if (target) section.querySelector(target)?.scrollIntoView();
  }
  visible = section;
});

// A change in a table leads to its view, which may be far up or down the same task.
document.addEventListener("click", ({ target }) => {
  if (target.closest(".task a.change")) visible.querySelector(".comparison")?.scrollIntoView();
});
