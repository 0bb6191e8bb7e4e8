// The result, the scores, and the sections on the members.
const MOST_ROWS = 40;
const bareName = metric.name.replace(/^the /, "");

function showVerdict() {
  const { outcome, sentences, remarks, advice } = data.verdict;
  byId("result").className = outcome;
  for (const sentence of sentences) add(byId("verdict"), "span", `${sentence} `);
  byId("remarks").textContent = remarks.join(" ");
  byId("warned").hidden = !data.warnings.length;
  for (const warning of data.warnings) add(byId("warnings"), "li", warning);
  byId("to-try").hidden = !advice.length;
  for (const step of advice) {
    const item = add(byId("advice"), "li");
    // A flag must not break at its dashes.
    step.split(/(--\w+)/).forEach((part, index) => add(item, index % 2 ? "code" : "span", part));
  }
  const members = data.members.length ? `${counted(data.members.length, "member")} on ` : "";
  byId("summary").textContent =
    `${members}${counted(data.line_count, "line")}. The sections after the table explain ${data.method}.`;
}

// Folds away the table's first rows, which are the members', but for those with the highest `merit`.
function foldMembers(id, rows, merit, what) {
  const ranked = [...data.members.keys()].sort((a, b) => merit(data.members[b]) - merit(data.members[a]));
  const rest = ranked.slice(MOST_ROWS);
  fold(id, rest.map((index) => rows[index]), `${counted(rest.length, "member")} with ${what}`);
}

function showScores() {
  const table = byId("scores");
  const heading = data.columns.map((column) => column.title);
  const rows = fill("scores", heading, data.rows.map((row) => row.cells), (column) => data.columns[column].is_number);
  const merit = ({ score }) => metric.sign * score;
  const highest = Math.max(...data.rows.filter((row) => row.kind !== "measurement").map(merit));
  byId("leading").textContent = `${metric.sign > 0 ? "highest" : "lowest"} ${bareName}`;
  data.rows.forEach(({ name, kind, score }, index) => {
    rows[index].classList.toggle("chosen", data.is_judged && kind !== "measurement" && merit({ score }) > highest - 10 ** (-7 - metric.digits));
    if (kind === "method" && name === data.method) rows[index].cells[0].dataset.tag = "this page's ensemble";
    if (index === data.best_member) rows[index].cells[0].dataset.tag = "best member";
  });
  data.columns.forEach(({ is_number, is_figure }, column) => {
    if (is_number && !is_figure) for (const row of table.rows) row.cells[column].classList.add("detail");
  });
  foldMembers("scores", rows, merit, metric.sign > 0 ? "lower scores" : "higher scores");
  for (const note of data.notes) add(byId("notes"), "li", note);

  // Until the reader chooses, the intervals give way where they would push a metric out of sight.
  const setIntervals = (shown) => table.classList.toggle("brief", !(byId("intervals").checked = shown));
  const fit = () => {
    setIntervals(true);
    setIntervals(!overflows(table.parentElement));
  };
  addEventListener("resize", fit);
  byId("intervals").addEventListener("change", (event) => {
    removeEventListener("resize", fit);
    setIntervals(event.target.checked);
  });
  fit();
}

const sampleOf = (lines) => `a fixed random sample of ${lines.toLocaleString("en")} of the ${counted(data.line_count, "line")}`;

function showMembers() {
  const { lines, changes } = data.without;
  const byName = new Map(changes.map((change) => [change.name, change]));
  const cells = data.members.map(({ name, score, wins, sole_wins }) => {
    const change = byName.get(name);
    const without = change ? [signed(change.mean), `${signed(change.low)} to ${signed(change.high)}`] : ["–", ""];
    return [name, corpusScore(score), fixed(wins, 1), fixed(sole_wins, 1), ...without];
  });
  const heading = ["Member", `Own ${metric.short_name}`, "Wins, %", "Wins alone, %", "Without it", "95%"];
  const rows = fill("members", heading, cells, (column) => column > 0);
  data.members.forEach(({ wins }, index) => {
    rows[index].cells[2].style.background = `linear-gradient(to right, ${blue(0.35)} ${wins}%, transparent ${wins}%)`;
  });
  foldMembers("members", rows, ({ wins }) => wins, "fewer wins");
  byId("members-note").textContent = [
    `“Without it” is the change in the ${bareName} of ${data.method} when that member is left out, with its 95% interval:`,
    `if all of the interval is ${metric.sign > 0 ? "above" : "below"} 0, the member does harm.`,
    lines < data.line_count ? `To bound the work, it is measured on ${sampleOf(lines)}.` : "",
    changes.length < data.members.length ? `It is given only for the ${changes.length} members that win most.` : "",
    data.members.length === 3 ? "The two that remain tie under most methods, so those figures say little." : "",
    data.has_others ? "Candidates without a name, or from members that miss some lines, always stay in." : "",
  ].join(" ");
}

function showLikeness() {
  const { names, cosines } = data.likeness;
  const others = cosines.flatMap((row, index) => row.filter((_, column) => column !== index));
  const strength = scale(Math.min(...others), Math.max(...others));
  const rows = cosines.map((row, index) => [
    `${index + 1}. ${names[index]}`,
    ...row.map((value, column) => (column === index ? "" : fixed(100 * value, 0))),
  ]);
  fill("likeness", ["", ...rows.map((_, index) => index + 1)], rows, (column) => column > 0).forEach((row, index) =>
    cosines[index].forEach((value, column) => {
      if (column !== index) row.cells[column + 1].style.background = blue(0.6 * strength(value));
    }));
  if (names.length < data.members.length) {
    byId("likeness-note").textContent = `These are the ${names.length} members that ${data.is_judged ? "win most" : "come first"}.`;
  }
}

function explainCurve() {
  const { lines } = data.curve;
  byId("curve-title").textContent = `${capitalised(metric.name)} by the number of members`;
  byId("curve-note").textContent = [
    `The mean and the range of ${data.method} over up to ten random draws of members.`,
    "At 1 are the members' own scores, and the dashed line is the best of them.",
    lines < data.line_count ?
      `To bound the work, the other points' distance from the whole ensemble is measured on ${sampleOf(lines)}.` : "",
  ].join(" ");
}
