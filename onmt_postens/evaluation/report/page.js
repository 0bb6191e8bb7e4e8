"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const fixed = (value, digits) => (value === null ? "" : value.toFixed(digits));
const signed = (value) => (value === null ? "" : (value >= 0 ? "+" : "") + value.toFixed(2));
const blue = (strength) => `hsl(212 62% ${96 - 58 * strength}%)`;
const scale = (low, high) => (value) => (high > low ? (value - low) / (high - low) : 1);

// Text enters the page here and in `draw`, and only as textContent.
function add(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

function draw(parent, tag, attributes, text = "") {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

// Fills a table, and returns the rows below its heading.
function fill(id, heading, rows, isNumber) {
  const table = byId(id);
  table.replaceChildren();
  const addRow = (tag) => (texts) => {
    const row = add(table, "tr");
    texts.forEach((text, column) => add(row, tag, text).classList.toggle("number", isNumber(column)));
    return row;
  };
  if (heading) addRow("th")(heading);
  return rows.map(addRow("td"));
}

function showScores() {
  const [heading, ...rows] = data.table;
  fill("scores", heading, rows, (column) => data.numeric[column]).forEach((row, index) =>
    row.classList.toggle("chosen", rows[index][0] === data.method));
  for (const note of data.notes) add(byId("notes"), "li", note);
  byId("summary").textContent = `${data.members.length} members on ${data.line_count.toLocaleString("en")} lines. ` +
    `The sections after the scores explain ${data.method}.`;
}

function showMembers() {
  const rows = data.members.map((member) =>
    [member.name, fixed(member.rouge1, 2), fixed(member.wins, 1), fixed(member.sole_wins, 1), signed(member.without)]);
  const heading = ["Member", "Own ROUGE-1", "Wins, % of lines", "Wins alone, %", "Without it"];
  fill("members", heading, rows, (column) => column > 0).forEach((row, index) => {
    const share = data.members[index].wins;
    row.cells[2].style.background = `linear-gradient(to right, ${blue(0.35)} ${share}%, transparent ${share}%)`;
  });
}

function showLikeness() {
  const others = data.likeness.flatMap((row, index) => row.filter((_, column) => column !== index));
  const strength = scale(others.reduce((a, b) => Math.min(a, b), 1), others.reduce((a, b) => Math.max(a, b), 0));
  const rows = data.likeness.map((row, index) => [
    `${index + 1}. ${data.members[index].name}`,
    ...row.map((value, column) => (column === index ? "" : fixed(100 * value, 0))),
  ]);
  fill("likeness", ["", ...rows.map((_, index) => index + 1)], rows, (column) => column > 0).forEach((row, index) =>
    data.likeness[index].forEach((value, column) => {
      if (column !== index) row.cells[column + 1].style.background = blue(0.6 * strength(value));
    }));
}

function showCurve() {
  const chart = byId("curve");
  const low = Math.floor(Math.min(...data.curve.map((point) => point.low)));
  const step = Math.max(0.25, Math.ceil(Math.max(...data.curve.map((point) => point.high)) - low) / 4);
  const x = (size) => 80 + 520 * scale(0, Math.log(data.members.length))(Math.log(size));
  const y = (score) => 235 - 210 * scale(low, low + 4 * step)(score);
  for (let tick = 0; tick <= 4; tick++) {
    const score = low + tick * step;
    draw(chart, "line", { class: "grid", x1: 55, x2: 630, y1: y(score), y2: y(score) });
    draw(chart, "text", { x: 48, y: y(score) + 4, "text-anchor": "end" }, fixed(score, 2));
  }
  for (const { size, mean, low, high } of data.curve) {
    draw(chart, "line", { class: "range", x1: x(size), x2: x(size), y1: y(low), y2: y(high) });
    draw(draw(chart, "circle", { cx: x(size), cy: y(mean), r: 4, fill: blue(1) }), "title", {}, fixed(mean, 2));
    draw(chart, "text", { x: x(size), y: 254, "text-anchor": "middle" }, size);
  }
  draw(chart, "polyline", { class: "trend", points: data.curve.map((point) => [x(point.size), y(point.mean)]).join(" ") });
  draw(chart, "text", { x: 340, y: 274, "text-anchor": "middle" }, "Members");
}

function showPlane(candidates) {
  const plane = byId("plane");
  plane.replaceChildren();
  const reach = Math.max(0.3, ...candidates.flatMap((each) => [Math.abs(each.x), Math.abs(each.y)]));
  const scores = candidates.map((each) => each.score).filter((score) => score !== null);
  const strength = scale(Math.min(...scores), Math.max(...scores));
  // Candidates that would cover each other share the best one's dot.
  const spots = [];
  candidates.forEach(({ x, y, score, text }, rank) => {
    const [cx, cy] = [160 + (125 * x) / reach, 165 - (125 * y) / reach];
    const near = spots.find((spot) => Math.hypot(spot.cx - cx, spot.cy - cy) < 14);
    if (near) near.ranks.push(rank + 1);
    else spots.push({ cx, cy, score, text, ranks: [rank + 1] });
  });
  for (const { cx, cy, score, text, ranks } of spots.reverse()) {
    const r = Math.min(18, 7 * Math.sqrt(ranks.length));
    const colour = blue(score === null ? 0 : strength(score));
    draw(draw(plane, "circle", { cx, cy, r, fill: colour, stroke: "#1c2530" }), "title", {}, text);
    const label = ranks.slice(0, 3).join(",") + (ranks.length > 3 ? "…" : "");
    draw(plane, "text", { x: cx, y: cy - r - 4, "text-anchor": "middle" }, label);
  }
}

function showLine(line) {
  const context = [
    ...(line.source === null ? [] : [["Source", line.source]]),
    ...line.references.map((reference) => ["Reference", reference]),
    [line.fused ? "Fused" : "Selected", line.text],
    ["ROUGE-1", fixed(line.rouge1, 1)],
    ["Agreement", fixed(line.agreement, 2)],
  ];
  fill("context", null, context, () => false).at(-3).cells[1].classList.add("chosen");
  const rows = line.candidates.map((each, rank) =>
    [rank + 1, each.member, fixed(each.score, 3), fixed(each.rouge1, 1), each.text]);
  const heading = ["Rank", "Member", "Score", "R-1", "Text"];
  fill("candidates", heading, rows, (column) => [0, 2, 3].includes(column))[0].classList.add("chosen");
  showPlane(line.candidates);
}

function startBrowser() {
  const lines = data.lines.map((line, index) => ({
    ...line,
    number: index + 1,
    candidates: line.candidates.map(([member, text, score, rouge1, x, y]) => ({ member, text, score, rouge1, x, y })),
  }));
  const orders = {
    file: (line) => line.number,
    agreement: (line) => line.agreement ?? 1,
    loss: (line) => line.rouge1 - Math.max(...line.candidates.map((each) => each.rouge1)),
  };
  let listed = lines;
  let place = 0;

  function go(wanted) {
    place = Math.max(0, Math.min(wanted, listed.length - 1));
    const limit = lines.length < data.line_count ? ` (the page holds the first ${lines.length} lines)` : "";
    byId("position").textContent = (listed.length ? `${place + 1} of ${listed.length}` : "No line matches") + limit;
    byId("previous").disabled = place === 0;
    byId("next").disabled = place >= listed.length - 1;
    byId("line").style.visibility = listed.length ? "" : "hidden";
    if (listed.length) {
      byId("number").value = listed[place].number;
      showLine(listed[place]);
    }
  }

  function list() {
    const wanted = byId("search").value.toLowerCase();
    const key = orders[byId("order").value];
    const texts = (line) => [line.source ?? "", line.text, ...line.references, ...line.candidates.map((each) => each.text)];
    listed = lines.filter((line) => texts(line).some((text) => text.toLowerCase().includes(wanted)));
    listed.sort((a, b) => key(a) - key(b));
  }

  byId("previous").addEventListener("click", () => go(place - 1));
  byId("next").addEventListener("click", () => go(place + 1));
  for (const id of ["order", "search"]) byId(id).addEventListener("input", () => { list(); go(0); });
  byId("number").addEventListener("change", () => {
    const number = Math.max(1, Math.min(Math.round(byId("number").value), lines.length));
    byId("search").value = "";
    list();
    go(listed.findIndex((line) => line.number === number));
  });
  go(0);
}

showScores();
byId("about-members").hidden = data.members.length < 2;
if (data.members.length >= 2) {
  showMembers();
  showLikeness();
  showCurve();
}
startBrowser();
