// Two systems side by side: the paired test, the largest wins and losses, and the example queries.
function setUpDuel(section, task) {
  const drawer = section.querySelector(".duel");
  drawer?.addEventListener("toggle", () => new Duel(drawer, task), { once: true });
}

const count = (number) => number.toLocaleString("en");
const signed = (value) => (value < 0 ? "−" : "+") + fixed(Math.abs(value));
// A, B, … Z, AA: a number would be taken for the user's id.
const letters = (row) => (row < 26 ? "" : letters(Math.floor(row / 26) - 1)) + String.fromCharCode(65 + (row % 26));
const SIDES = ["first", "second"];

class Duel {
  constructor(drawer, task) {
    this.task = task;
    this.find = (selector) => drawer.querySelector(selector);
    this.choices = SIDES.map((side) => this.find(`select.${side}`));
    this.examples = new Map(task.examples.map((example) => [example.row, example]));
    this.choices.forEach((choice, side) => {
      choice.append(...task.systems.map((system, n) => new Option(system.name, n, false, n === side)));
      choice.onchange = () => this.show();
    });
    this.find(".versus").hidden = task.systems.length < 2;
    this.find(".browser").hidden = !task.examples.length;
    this.find("input").oninput = this.find(".order").onchange = () => this.showQueries();
    this.find(".queries").onkeydown = (event) => this.step(event);
    this.show();
  }

  /** The places on the leaderboard of the chosen systems: two, or one if it was chosen twice. */
  get sides() {
    return [...new Set(this.choices.map((choice) => Number(choice.value)))];
  }

  label(row) {
    return this.task.labels[row] || `${this.task.noun} ${letters(row)}`;
  }

  show() {
    const parts = this.outcome();
    this.find(".outcome").replaceChildren(...parts);
    this.find(".outcome").hidden = !parts.length;
    this.showQueries();
  }

  /** The chosen pair's test, turned round if the better system was chosen second. */
  pair() {
    const [a, b] = this.sides;
    const other = this.task.pairs[`${b},${a}`];
    const turn = (rows) => rows.map(([row, first, second]) => [row, second, first]);
    return this.task.pairs[`${a},${b}`] ?? (other && {
      ...other, difference: -other.difference, low: -other.high, high: -other.low,
      wins: other.losses, losses: other.wins, won: turn(other.lost), lost: turn(other.won),
    });
  }

  outcome() {
    const pair = this.pair();
    if (!pair) return [];
    const { metric, lower, systems } = this.task;
    const better = (pair.difference < 0) === lower.includes(metric);
    const finding = pair.p > 0.05 ? "These two cannot be told apart."
      : `${systems[this.sides[0]].name} is significantly ${better ? "better" : "worse"}.`;
    const p = pair.p < 0.001 ? "p < 0.001" : `p = ${fixed(pair.p, 3)}`;
    const shares = [[pair.wins, "i.first"], [pair.ties, "i"], [pair.losses, "i.second"]];
    const largest = (side, title, rows) => make("div", {}, make(`h4.${side}`, {}, title),
      make("ul", {}, rows.map(([row, ...values]) => this.queryRow(row, values))),
      !rows.length && make("p.muted", {}, "None."));
    return present([
      make("p", {}, make("b", {}, finding),
        ` The difference in ${metric} is ${signed(pair.difference)} (95% interval ${signed(pair.low)} to ${signed(pair.high)}).`),
      make("p", {}, `${p}, corrected for comparing all pairs.`,
        pair.detectable > 0 && ` For these two, the queries can show a difference of about ${pair.detectable.toPrecision(2)}.`),
      make("div.tally", {}, shares.map(([n, selector]) => n && make(selector, { style: `flex: ${n}` }))),
      make("div.tally-labels", {},
        make("b.first", {}, `${count(pair.wins)} won`), `${count(pair.ties)} tied`, make("b.second", {}, `${count(pair.losses)} lost`)),
      pair.won.length + pair.lost.length && make("div.pair", {},
        largest("first", "Largest wins, of all queries", pair.won), largest("second", "Largest losses, of all queries", pair.lost)),
    ]);
  }

  gain([first, second = 0]) {
    return (this.task.lower.includes(this.task.metric) ? second - first : first - second) || 0;
  }

  queryRow(row, values) {
    const gains = values.length > 1 ? [this.gain(values), -this.gain(values)] : [];
    const scores = values.flatMap((value, side) =>
      [side && " · ", make(`span.${gains[side] > 0 ? `ahead.${SIDES[side]}` : "behind"}`, {}, fixed(value, 3))]);
    const parts = [make("span.clip", {}, this.label(row)), make("span.scores", {}, scores)];
    if (!this.examples.has(row)) {
      return make("li.query", { title: `${this.label(row)} (not among the examples)` }, parts);
    }
    const open = ({ currentTarget }) => {
      this.showExample(row);
      if (currentTarget.closest(".outcome")) this.find(".example").scrollIntoView({ block: "nearest" });
    };
    return make("li", {}, make("button.query", { type: "button", title: this.label(row), "data-row": row, onclick: open }, parts));
  }

  showQueries() {
    const { examples, titles } = this.task;
    const sides = this.sides;
    const words = this.find("input").value.toLowerCase().split(/\s+/);
    const values = (example) => sides.map((side) => example.values[side]);
    const contain = (texts) => words.every((word) => texts.join(" ").toLowerCase().includes(word));
    const own = (example) => [this.label(example.row), example.text];
    const matches = (example) => {
      const items = [sides.map((side) => example.lists[side] ?? []), example.relevant ?? [], example.history?.map(([item]) => item) ?? []];
      return contain([...own(example), ...items.flat(2).map((item) => titles[item])]);
    };
    const direction = { wins: -1, losses: 1, row: 0 }[this.find(".order").value];
    // A query that has the words itself comes before one whose results have them.
    const found = d3.sort(examples.filter(matches), (e) => !contain(own(e)), (e) => direction * this.gain(values(e)));
    this.find(".found").textContent = `${count(found.length)} of ${count(examples.length)} examples`;
    this.find(".queries").replaceChildren(...found.map((example) => this.queryRow(example.row, values(example))));
    if (found.length) this.showExample(found[0].row);
    else this.find(".example").replaceChildren(make("p.muted", {}, "No example matches."));
  }

  /** The list of queries is one tab stop, and the arrow keys move within it. */
  step(event) {
    const way = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
    const next = way && event.target.parentElement[way]?.querySelector("button");
    if (!next) return;
    event.preventDefault();
    next.focus();
    next.click();
  }

  showExample(row) {
    const example = this.examples.get(row);
    const buttons = [...this.find(".queries").querySelectorAll("button")];
    const current = buttons.find((button) => Number(button.dataset.row) === row);
    for (const button of buttons) {
      button.ariaCurrent = button === current;
      button.tabIndex = button === (current ?? buttons[0]) ? 0 : -1;
    }
    const chips = (title, entries, total) => total ? [
      make("h4", {}, total > entries.length ? `${title} (${entries.length} of ${count(total)})` : title),
      make("ul.chips", {}, entries.map(([item, rating]) => make("li", { title: this.task.titles[item] },
        this.thumbnail(item) ?? make("span.clip", {}, this.task.titles[item]), rating != null && make("span.muted", {}, `★\u2009${rating}`)))),
    ] : [];
    this.find(".example").replaceChildren(...present([
      make("h3", {}, example.text || this.label(row)),
      example.image && picture(example.image, "The query's image"),
      chips("Latest history", example.history, example.n_history),
      chips("Relevant", example.relevant?.map((item) => [item]), example.n_relevant),
      make("div.pair", {}, this.sides.map((system, side) => this.topList(example, system, side))),
    ]));
  }

  topList(example, system, side) {
    const { systems, titles, minGrade } = this.task;
    const hit = (item, n) => {
      const grade = example.grades[item];
      const kind = grade === undefined ? "unjudged" : grade > 0 && grade >= (minGrade ?? 0) ? "relevant" : "irrelevant";
      const mark = { unjudged: "unjudged", relevant: grade === 1 ? "✓ relevant" : `✓ grade ${grade}`, irrelevant: "✕ not relevant" }[kind];
      return make(`li.${kind}`, {},
        make("span.rank", {}, String(n + 1)), this.thumbnail(item), make("span.title", {}, titles[item]), make("span.mark", {}, mark));
    };
    const list = example.lists[system];
    return make("div", {}, make(`h4.clip.${SIDES[side]}`, { title: systems[system].name }, systems[system].name),
      list ? make("ol.hits", {}, list.map(hit)) : make("p.muted", {}, "No results."));
  }

  thumbnail(item) {
    return this.task.images[item] && picture(this.task.images[item], this.task.titles[item]);
  }
}

const picture = (content, alt) => make("img", { src: `data:image/webp;base64,${content}`, alt });
