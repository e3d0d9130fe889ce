// One query: what it asked, what was relevant and where that was ranked, and each side's list.
// A, B, … Z, AA: a number would be taken for the user's id.
const letters = (row) => (row < 26 ? "" : letters(Math.floor(row / 26) - 1)) + String.fromCharCode(65 + (row % 26));
const nameOf = (task, example) => example.label || example.text || `${capital(task.nouns[0])} ${letters(example.row)}`;

class ExampleView {
  constructor(choice, example) {
    Object.assign(this, { choice, example, task: choice.task, search: choice.search });
    this.sides = choice.sides.map((side) => {
      const [values, list, ranks] = example.sides[side.place];
      return { ...side, value: values[choice.column], list, ranks, cutoff: this.task.cutoffs[side.place] };
    });
  }

  nodes() {
    const { task, example, search } = this;
    const name = nameOf(task, example), whole = example.text?.length > name.length ? example.text : name;
    return [
      make("h3", {}, search.marked(whole), example.slices?.map((n) => [" ", make("span.pill.neutral", {}, task.sliceNames[n])])),
      example.image != null && picture(example.image, name),
      example.quotes && make("p.quotes", {}, "Answer: ", example.quotes.map((quote) => [make("mark.answer", {}, quote), " "])),
      this.history(),
      this.relevant(),
      make("div.pair", {}, this.sides.map((side) => this.side(side))),
      task.expected && make("p.note", {}, "Lists and ranks are over the full catalogue. The score is what those ranks give, on average, among the sampled negatives."),
    ];
  }

  history() {
    const { history, n_history: total } = this.example;
    return total && [
      make("h4", {}, `History: ${total > history.length ? `the latest ${history.length} of ` : ""}${count(total)}`),
      make("ul.chips", {}, history.map(([item, rating]) => make("li", {}, this.item(item, { brief: true }),
        rating != null && make("span.muted", {}, `★\u2009${rating}`)))),
    ];
  }

  relevant() {
    const { relevant = [], n_relevant: total } = this.example;
    const ranked = this.sides.filter((side) => side.ranks);
    const items = [...new Set([...ranked.flatMap((side) => side.ranks.map(([item]) => item)), ...relevant])];
    const rank = (item, side) => {
      const [, first, last] = side.ranks.find(([other]) => other === item) ?? [];
      if (first) return first === last ? `rank ${count(first)}` : `tied for ranks ${count(first)} to ${count(last)}`;
      return relevant.includes(item) ? (side.cutoff ? `not in the top ${count(side.cutoff)}` : "not retrieved") : "ranked lower, or not at all";
    };
    return total && [
      make("h4", {}, `Relevant: ${total > items.length ? `${items.length} of ` : ""}${count(total)}`),
      make("ul.answered", {}, items.map((item) => make("li", {}, this.item(item, { brief: true }),
        make("span.ranks", {}, ranked.map((side) => make(this.sides[0] === side ? "span.first" : "span.second", {},
          ranked.length > 1 && make("span.clip", {}, `${side.name}:`), rank(item, side))))))),
    ];
  }

  side(side) {
    const metric = this.task.columns[this.choice.column]?.[0];
    const run = named(this.task.systems, side.name) || this.task.examples.some((example) => example.sides[side.place][1]);
    const missing = side.list ? "It returned no results." : run ? "No list was kept for this one." : "It was not run here, so it has its old value and no list.";
    return make(this.sides[0] === side ? "div.first" : "div.second", {},
      make("h4.side", {}, make("span", {}, side.name), side.value != null && make("b", {}, `${metric} ${fixed(side.value, 3)}`)),
      side.seeds > 1 && make("p.note", {}, `The value is a mean of ${side.seeds} seeds. The list and the ranks are the first seed's.`),
      this.tieNote(side, this.task.cuts[metric]),
      side.list?.length ? make("ol.hits", {}, side.list.map((item, n) => this.hit(item, n))) : make("p.note", {}, missing));
  }

  tieNote({ ranks, value }, k) {
    const [item, first, last] = ranks?.find(([, from, to]) => from < to && from <= (k ?? Infinity)) ?? [];
    return value && first && make("p.note.tie", {},
      `“${this.task.titles[item]}” has the same score as ${count(last - first)} other ${last - first > 1 ? "items" : "item"}, at ranks ${count(first)} to ${count(last)}. `
      + "It earns its average over all their orders, and this list shows just one of them.");
  }

  hit(item, n) {
    const grade = this.example.grades?.[item];
    const kind = grade === undefined ? "unjudged" : grade > 0 && grade >= (this.task.minGrade ?? 0) ? "relevant" : "irrelevant";
    const mark = { relevant: grade === 1 ? "✓ relevant" : `✓ grade ${grade}`, irrelevant: "✕ not relevant" }[kind];
    return make(`li.${kind}`, {}, make("span.rank", {}, String(n + 1)), this.item(item), mark && make("span.mark", {}, mark));
  }

  /** In brief, a passage shows only if the search found it. */
  item(item, { brief = false } = {}) {
    const { titles, passages, images } = this.task;
    const pieces = passages[item];
    const passage = pieces && (!brief || pieces.some((piece) => this.search.finds(piece)))
      && make("small", {}, pieces.map((piece, n) => (n % 2 ? make("mark.answer", {}, this.search.marked(piece)) : this.search.marked(piece))));
    return [images[item] != null && picture(images[item], titles[item]), make("span.title", {}, this.search.marked(titles[item]), passage)];
  }
}

function picture(number, alt) {
  const src = `data:image/webp;base64,${DATA.pictures[number]}`;
  const enlarge = () => {
    const dialog = document.getElementById("enlarged");
    Object.assign(dialog.querySelector("img"), { src, alt });
    dialog.querySelector("p").textContent = alt;
    dialog.onclick = () => dialog.close();
    dialog.showModal();
  };
  return make("button.picture", { type: "button", "aria-label": `Enlarge the picture of ${alt}`, onclick: enlarge }, make("img", { src, alt }));
}
