// The answers above the queries: what fell, whether it is real, and where.
const labelOf = (check) => check.metric + (check.slice ? ` on ${check.slice}` : "");

function verdictOf(choice) {
  if (!choice.other) return [];
  if (!choice.other.checks) return make("div.answers", {}, sideBySide(choice));
  const { check } = choice;
  const unchecked = make("p.muted", {}, `The gate did not hold ${choice.metric} to ${choice.other.name}.`);
  return [whatFell(choice), make("div.answers", {}, check ? [isItReal(choice, check), whereItFell(choice, check)] : unchecked)];
}

function whatFell(choice) {
  const { checks } = choice.other;
  const relative = (check, end) => check.paired?.[end] / Math.abs(check.before);
  const reach = d3.max(checks.flatMap((check) => ["low", "high"].map((end) => Math.abs(relative(check, end)))).filter(Number.isFinite));
  const along = (check, end) => `${50 + (50 * relative(check, end)) / reach}%`;
  const row = (check) => make(`a.check.${check.tone}`, {
    href: addressOf(choice.with({ metric: check.metric, slice: check.slice, query: null })),
    "aria-current": check === choice.check,
    "data-focus": `check ${labelOf(check)}`,
  },
  make("span.what", {}, labelOf(check)),
  make("span.figures", {}, `${fixed(check.before)} → ${fixed(check.after)}`),
  make("b.size", {}, check.change || "0%"),
  make("span.around", {}, Number.isFinite(relative(check, "low") / reach)
    && make("div.interval", { style: `--low: ${along(check, "low")}; --at: ${along(check, "difference")}; --high: ${along(check, "high")}` })),
  make("span.said", {}, make("span.pill", {}, check.finding)));
  const [fell, held] = [checks.filter((check) => check.fell), checks.filter((check) => !check.fell)];
  const folded = held.length > 0 && make("details.held", { open: held.includes(choice.check) && fell.length ? "" : null },
    make("summary", {}, `${held.length} ${held.length > 1 ? "checks" : "check"} held`), held.map(row));
  return make("div.part", {}, make("h3", {}, fell.length ? "What fell?" : "Nothing fell"), make("div.checks.drawn", {}, fell.map(row), folded));
}

function isItReal(choice, check) {
  const range = ([low, high]) => `${fixed(low)} to ${fixed(high)}`;
  const elsewhere = choice.slice && !check.slice && make("p.muted", {}, `The slice ${choice.slice} is not gated, so this is of the whole task.`);
  return make(`div.real.${check.tone}`, {}, make("h3", {}, check.fell ? "Is it real?" : "The verdict"),
    make("p", {}, make("b.size", {}, `${labelOf(check)}: ${check.finding}.`), ` ${check.why}`),
    check.intervals && make("p.muted", {}, `The 95% interval was ${range(check.intervals[0])}, and is now ${range(check.intervals[1])}.`),
    pairedFigures(check.paired, choice.task), elsewhere);
}

function pairedFigures(paired, task) {
  if (!paired) return [];
  const { wins, ties, losses } = paired;
  const shares = [[losses, "i.bad"], [ties, "i"], [wins, "i.good"]];
  return [
    make("p.muted", {}, `The difference is ${signed(paired.difference)} (${percent(paired.level ?? 0.95)} interval ${signed(paired.low)} to ${signed(paired.high)}).`,
      paired.detectable > 0 && ` These ${task.nouns[1]} can show one of about ${paired.detectable.toPrecision(2)}.`),
    wins != null && [
      make("div.tally", {}, shares.map(([n, selector]) => n && make(selector, { style: `flex: ${n}` }))),
      make("div.tally-labels", {}, make("span.bad", {}, `${count(losses)} lost`), `${count(ties)} tied`, make("span.good", {}, `${count(wins)} won`)),
    ],
  ];
}

function whereItFell(choice, check) {
  // The whole task's answer comes before a slice's. If this metric is too noisy for one, another may have it.
  const wholes = choice.other.checks.filter((other) => !other.slice);
  const found = [...new Set([wholes.find((other) => other.metric === check.metric), check])].filter((each) => each?.where?.sentence);
  const { shares = [] } = (found[0] ?? check).where ?? {};
  const told = found.length || !check.fell ? found : wholes.filter((other) => other.fell && other.where?.sentence).slice(0, 1);
  if (!told.length && !shares.length) return null;
  const bar = (kind, share) => make(`span.bar.${kind}`, {}, make("i", { style: `width: ${100 * Math.min(Math.max(share, 0), 1)}%` }), percent(share));
  const slice = (share) => make("a", { href: addressOf(choice.with({ slice: share.name, query: null })), "data-focus": `share ${share.name}` }, share.name);
  const cells = (tag, ...contents) => contents.map((content) => make(tag, {}, content));
  return make("div", {}, make("h3", {}, "Where?"), told.map((each) => make("p.where", {}, each.where.sentence)),
    shares.length > 0 && make("table.shares", {},
      make("thead", {}, make("tr", {}, cells("th", labelOf(found[0] ?? check), `Of the ${choice.task.nouns[1]}`, "Of the loss"))),
      make("tbody", {}, shares.map((share) => make(share.named ? "tr.named" : "tr", {},
        make("th", { scope: "row" }, share.is_slice ? slice(share) : share.name, make("small", {}, share.means.map((mean) => fixed(mean)).join(" → "))),
        cells("td", bar("neutral", share.of_queries), bar(share.named ? "bad" : "neutral", share.of_loss)))))));
}

/** Two systems of the run. Their test is stored once, the better one first. */
function sideBySide(choice) {
  const { task, system, other, metric, slice } = choice;
  const [a, b] = [system, other].map((each) => task.systems.indexOf(each));
  const turned = task.pairs[metric][`${b},${a}`];
  const pair = task.pairs[metric][`${a},${b}`] ?? (turned && {
    ...turned, difference: -turned.difference, low: -turned.high, high: -turned.low, wins: turned.losses, losses: turned.wins,
  });
  const scores = (of) => [system, other].map((each) => fixed(of(each)?.metrics[metric])).join(" against ");
  const better = choice.sign() * (system.metrics[metric] - other.metrics[metric]) > 0;
  const finding = !pair ? "Without per-query values, these two are untested."
    : pair.p > 0.05 ? "These two cannot be told apart." : `${system.name} is significantly ${better ? "better" : "worse"}.`;
  const p = pair && `${pair.p < 0.001 ? "p < 0.001" : `p = ${fixed(pair.p, 3)}`}, corrected for comparing all pairs`;
  return make("div", {},
    make("p", {}, make("b", {}, finding), ` ${metric} is ${scores((each) => each)}${p ? ` (${p})` : ""}.`,
      pair?.alone != null && ` Only that correction makes this a tie: alone, p = ${fixed(pair.alone, 3)}.`,
      slice && ` On the slice ${slice} alone, untested, it is ${scores((each) => own(each.slices, slice))}.`),
    pair?.wins != null && pairedFigures(pair, task));
}
