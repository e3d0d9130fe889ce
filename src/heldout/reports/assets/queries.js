// The list of queries, by how much they lost or won. Each of them opens.
const PAGE_OF_QUERIES = 50;

/** The examples that the choice leaves, in its order, each with its `gain`. */
function queriesOf(choice) {
  const { task, search, sides, column } = choice;
  const sign = choice.sign(task.columns[column]?.[0]), slice = task.sliceNames.indexOf(choice.slice);
  const hits = new Set(search.empty ? [] : d3.range(task.titles.length)
    .filter((item) => [task.titles[item], ...(task.passages[item] ?? [])].some((text) => search.finds(text))));
  // On a large task, a query may be here only for another pair of systems.
  const opens = (example, side) => example.sides[side.place].slice(1).some(Boolean);
  const needed = sides.slice(0, choice.other?.checks ? 1 : 2).filter((side) => task.examples.some((example) => opens(example, side)));
  const found = task.examples.filter((example) => needed.every((side) => opens(example, side))).flatMap((example) => {
    const shown = sides.map((side) => example.sides[side.place]);
    if (slice >= 0 && !example.slices?.includes(slice)) return [];
    const itself = search.finds(nameOf(task, example)) || search.finds(example.text);
    const items = () => [shown.map(([, list]) => list ?? []), example.relevant ?? [], example.history?.map(([item]) => item) ?? []].flat(2);
    if (!search.empty && !itself && !items().some((item) => hits.has(item))) return [];
    const [first, second = 0] = shown.map(([values]) => values[column]);
    return { example, itself, value: first, gain: sign * (first - second) || 0 };
  });
  const direction = { losses: 1, wins: -1, name: 0 }[choice.order];
  // A query that has the words itself comes before one whose results have them.
  return d3.sort(found, (each) => !each.itself, (each) => direction * each.gain);
}

function showQueries(panel, choice) {
  const { task } = choice, found = queriesOf(choice), paired = choice.sides.length > 1;
  const opened = task.examples.find((example) => letters(example.row) === choice.query) ?? found[0]?.example;
  const place = found.findIndex((each) => each.example === opened);
  const list = panel.querySelector(".queries"), metric = task.columns[choice.column]?.[0];
  const open = (example, options) => go(choice.with({ query: letters(example.row) }), options);
  const row = ({ example, gain, value }, n) => make("li", {}, make("button.query", {
    type: "button",
    tabindex: n === Math.max(place, 0) ? 0 : -1,
    "aria-current": n === place,
    "data-focus": n === place ? "query" : null,
    onclick() {
      open(example);
      list.querySelector("[aria-current=true]").focus({ preventScroll: true });
    },
  }, make("span.clip", {}, choice.search.marked(nameOf(task, example)),
    example.n_history && make("span.muted", {}, ` · history of ${count(example.n_history)}`)),
  paired ? make(`span.${gain < 0 ? "bad" : gain > 0 ? "good" : "muted"}`, {}, gain ? signed(choice.sign(metric) * gain, 3) : "tied") : make("span.muted", {}, fixed(value, 3))));
  const listFirst = (length) => fill(list, found.slice(0, length).map(row), length < found.length
    && make("li", {}, make("button.more", { type: "button", tabindex: -1, onclick: () => listFirst(4 * length) }, "Show more")));
  listFirst(Math.max(PAGE_OF_QUERIES, place + PAGE_OF_QUERIES / 2));
  if (place <= 0) list.scrollTop = 0;
  // The list is one tab stop, and the arrow keys move within it.
  list.onkeydown = (event) => {
    const next = found[place + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    open(next.example, { replace: true });
    list.querySelector("[aria-current=true]").focus();
  };
  const orders = paired ? ["Largest losses first", "Largest wins first"] : ["Worst first", "Best first"];
  offer(panel.querySelector("[name=order]"), d3.zip(["losses", "wins", "name"], [...orders, `By ${task.nouns[0]}`]), choice.order);
  const box = panel.querySelector("[name=search]");
  if (box.value !== choice.typed) box.value = choice.typed;
  const part = task.examples.length < task.size ? ` on this page, of ${count(task.size)} in the task` : "";
  panel.querySelector(".found").textContent = `${count(found.length)} of ${count(task.examples.length)} ${task.nouns[1]}${part}${metric ? `, by ${metric}` : ""}`;
  fill(panel.querySelector(".example"), opened ? new ExampleView(choice, opened).nodes() : make("p.muted", {}, `No ${task.nouns[0]} matches.`));
  return opened && letters(opened.row);
}
