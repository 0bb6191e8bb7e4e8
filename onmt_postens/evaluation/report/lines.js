// One line: its texts, what fusion changed, and its candidates.
const lines = data.lines.map((line) => ({
  ...line,
  fused: line.edits.length > 0,
  candidates: line.candidates.map(([member, text, rank, score, judged, x, y]) => ({ member, text, rank, score, judged, x, y })),
}));

const authorOf = (candidate) => candidate.member || `rank ${candidate.rank}`;

const RIGHT_TO_LEFT = /[\p{sc=Hebrew}\p{sc=Arabic}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;

// By most of its words. A browser goes by the first letter, which may be that of a name such as NASA.
function direction(text) {
  const words = text.match(/[\p{L}\p{M}]+/gu) ?? [];
  return 2 * words.filter((word) => RIGHT_TO_LEFT.test(word)).length >= Math.max(words.length, 1) ? "rtl" : "ltr";
}

function showText(cell, pattern) {
  cell.dir = direction(cell.textContent);
  highlight(cell, pattern);
}

function showEdits(cell, line) {
  cell.dir = direction(line.text);
  for (const [kind, words, donor] of line.edits) {
    add(cell, { kept: "span", cut: "del", added: "ins" }[kind], words);
    if (donor !== null) {
      const label = `[${kind === "cut" ? "cut as in" : "from"} ${authorOf(line.candidates[donor])}]`;
      cell.append(" ");
      Object.assign(add(cell, "span", label), { className: "donor", dir: "ltr" });
    }
    cell.append(" ");
  }
}

// A cause in a right-to-left script would draw its amount into itself, so each is isolated.
function showWhy(cell, { fused, why: { rival, lead, reasons } }) {
  cell.append(fused ? "The choice before fusing was " : "", lead === null ? "level with " : "ahead of ");
  add(cell, "bdi", rival?.member || "the next best");
  cell.append(rival?.rank ? ` (rank ${rival.rank})` : "", lead === null ? ": " : ` by ${lead}: `);
  reasons.forEach(([cause, amount], place) => {
    cell.append(place ? ", " : "");
    add(cell, "bdi", cause);
    cell.append(`\u00a0${amount}`);
  });
}

function showContext(line, pattern) {
  const texts = [
    ...(line.source === null ? [] : [["Source", line.source]]),
    ...line.references.map((reference) => ["Reference", reference]),
    [line.fused ? "Fused" : "Selected", line.text],
  ];
  const fusion = line.fused ? [["Built on", authorOf(line.candidates[line.chosen])], ["Changes", ""]] : [];
  const why = line.why ? [["Why", ""]] : [];
  const best = line.candidates[line.best];
  const agreement = ["Agreement", fixed(line.agreement, 2)];
  const figures = !data.is_judged ? [agreement] : [
    [capitalised(metric.line_name), lineScore(line.judged)],
    agreement,
    ["Missed", lineScore(line.missed)],
    ...(best ? [["Best candidate", best.text]] : []),
  ];
  const cells = fill("context", null, [...texts, ...fusion, ...why, ...figures], () => false).map((row) => row.cells[1]);
  cells.slice(0, texts.length).forEach((cell) => showText(cell, pattern));
  cells[texts.length - 1].classList.add("chosen");
  if (best) {
    showText(cells.at(-1), pattern);
    cells.at(-2).append(": the best candidate, from ");
    add(cells.at(-2), "bdi", authorOf(best));
    cells.at(-2).append(`, has ${lineScore(best.judged)}`);
  }
  if (line.fused) showEdits(cells[texts.length + 1], line);
  if (line.why) showWhy(cells[texts.length + fusion.length], line);
}

function explainFigures() {
  const agreement = data.votes_on_answers ?
    "the share of the votes that went to the selected answer" :
    "how far the other candidates use the selected text's words (the mean cosine of their word counts)";
  byId("figures-note").textContent =
    `Agreement is ${agreement}, from 0 to 1: where it is low, the choice is less sure. ` +
    (data.is_judged ? `“Missed” is how much better the line's best candidate is in ${metric.line_name}.` : "");
}

function explainRanks({ candidates, candidate_count, chosen, fused }) {
  const { rank } = candidates[chosen];
  const why = data.fuses ?
    "fusion starts from the method's choice, but goes by its own measure, which preferred this text" :
    "the texts above it are cut off, are refusals, have nothing to vote on, break a constraint, or lose a placeholder of the source";
  return [
    "Rank follows the method's score, and equal scores share one.",
    data.is_judged ?
      `${capitalised(metric.short_name)} ${metric.line_remark}${data.may_have_seen ? "" : ", which the method never sees"}.` : "",
    fused ? "The shaded text is the one that fusion built on." : "The shaded text was selected.",
    rank > 1 ? `It has rank ${rank}: ${why}.` : "",
    candidates.some((each) => each.rank === null) ? "A text that is empty, or has no vote or no score, has no rank." : "",
    candidates.length < candidate_count ? `The page holds ${candidates.length} of this line's ${candidate_count} candidates.` : "",
  ].join(" ");
}

function showLine(line, pattern) {
  showContext(line, pattern);
  byId("ranks-note").textContent = explainRanks(line);
  const cells = line.candidates.map((each) => [each.rank ?? "–", each.member, each.score ?? "–", lineScore(each.judged), each.text]);
  const rows = fill("candidates", ["Rank", "Member", "Score", capitalised(metric.short_name), "Text"], cells, (column) => [0, 2, 3].includes(column));
  rows[line.chosen].classList.add("chosen");
  if (line.best !== null) rows[line.best].cells[1].dataset.tag = "best candidate";
  for (const row of rows) showText(row.cells[4], pattern);
  showPlane(line.candidates);
}
