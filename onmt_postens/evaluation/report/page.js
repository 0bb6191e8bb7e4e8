// Moving among the lines, with the reader's place in the address; and the page's start.
const ORDERS = new Map([
  ["file", (line) => line.number],
  ["agreement", (line) => line.agreement ?? 1],
  ["loss", (line) => -line.missed],
]);

// A view is the controls' values and a line's number. The address may hold anything.
function viewInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  return {
    line: /^\d{1,15}$/.test(given.get("line")) ? Number(given.get("line")) : null,
    order: ORDERS.has(given.get("order")) ? given.get("order") : "file",
    fused: data.fuses && given.get("fused") === "1",
    search: (given.get("search") ?? "").slice(0, byId("search").maxLength),
    inside: given.get("inside") === "1",
  };
}

function addressOf({ line, order, fused, search, inside }) {
  const parts = { line, order: order !== "file" && order, fused: Number(fused), search, inside: Number(inside) };
  return `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value))}`;
}

function listLines(view, pattern) {
  const texts = (line) => [line.source ?? "", line.text, ...line.references, ...line.candidates.map((each) => each.text)];
  const matches = (line) => !pattern || texts(line).some((text) => text.search(pattern) >= 0);
  const key = ORDERS.get(view.order);
  return lines.filter((line) => (line.fused || !view.fused) && matches(line)).sort((a, b) => key(a) - key(b));
}

// Whether `longer` is `shorter` with letters put in at one place.
function extendsText(shorter, longer) {
  let start = 0;
  while (start < shorter.length && shorter[start] === longer[start]) start++;
  return longer.length > shorter.length && longer.endsWith(shorter.slice(start));
}

function startBrowser() {
  let view, listed, place;
  // What the reader is doing in the search box: "typing", "erasing", or null.
  let editing = null;
  // The line to stay on. Half a word may not match it, though the whole word does.
  let home = null;

  function show(wanted, isAsked = true) {
    const pattern = searchPattern(wanted.search, wanted.inside);
    listed = listLines(wanted, pattern);
    const found = listed.findIndex((line) => line.number === wanted.line);
    place = Math.max(0, found);
    view = { ...wanted, line: listed[place]?.number ?? null };
    byId("position").textContent = [
      isAsked && wanted.line !== null && found < 0 ? `Line ${wanted.line} is not among these. ` : "",
      listed.length ? `${place + 1} of ${listed.length}` : "No line matches",
      lines.length < data.line_count ? ` (the page holds the first ${counted(lines.length, "line")})` : "",
    ].join("");
    // A button that is really disabled would lose the keyboard's focus.
    byId("previous").ariaDisabled = place === 0;
    byId("next").ariaDisabled = place >= listed.length - 1;
    byId("number").value = view.line ?? "";
    byId("order").value = view.order;
    if (byId("search").value !== view.search) byId("search").value = view.search;
    for (const id of ["fused", "inside"]) byId(id).checked = view[id];
    byId("line").hidden = !listed.length;
    if (listed.length) showLine(listed[place], pattern);
  }

  // Each move is one step of the history. A filter keeps the line if it can, and a new order starts at its top.
  function move(changes, isSameStep = false) {
    const before = addressOf(view);
    if (!isSameStep) home = view.line ?? home;
    editing = null;
    show({ ...view, line: home, ...changes }, "line" in changes);
    if (addressOf(view) !== before) history[isSameStep ? "replaceState" : "pushState"](null, "", addressOf(view));
  }

  // Typing one search is one step. Erasing or replacing it starts the next, so that Back finds it again.
  function search({ isComposing, target: { value } }) {
    const isErasing = extendsText(value, view.search) && !isComposing;
    const goesOn = isErasing ? editing === "erasing" : editing !== null && (isComposing || extendsText(view.search, value));
    move({ search: value }, goesOn);
    editing = isErasing ? "erasing" : "typing";
  }

  function followAddress() {
    editing = null;
    show(viewInAddress());
  }

  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    byId(id).addEventListener("click", () => listed[place + step] && move({ line: listed[place + step].number }));
  }
  byId("order").addEventListener("input", () => move({ order: byId("order").value, line: null }));
  byId("search").addEventListener("input", search);
  byId("search").addEventListener("change", () => (editing = null));
  for (const id of ["fused", "inside"]) byId(id).addEventListener("change", () => move({ [id]: byId(id).checked }));
  byId("number").addEventListener("change", () => {
    const line = Math.max(1, Math.min(Math.round(byId("number").value), lines.at(-1).number));
    move(listed.some((each) => each.number === line) ? { line } : { line, search: "", fused: false });
  });
  byId("to-lines").addEventListener("click", () => {
    byId("lines").scrollIntoView();
    byId("next").focus();
  });
  addEventListener("hashchange", () => {
    followAddress();
    if (location.hash && byId("lines").getBoundingClientRect().top > innerHeight) byId("lines").scrollIntoView();
  });
  followAddress();
  if (location.hash) byId("lines").scrollIntoView();
}

for (const element of document.querySelectorAll(".if-fused")) element.hidden = !data.fuses;
for (const element of document.querySelectorAll(".if-judged")) element.hidden = !data.is_judged;
byId("by-loss").textContent = `most ${metric.line_name} missed first`;
showVerdict();
explainFigures();
showScores();
byId("about-members").hidden = data.members.length < 2;
if (data.members.length >= 2) showLikeness();
if (data.members.length >= 2 && data.is_judged) {
  showMembers();
  explainCurve();
  showCurve();
  addEventListener("resize", showCurve);
}
document.querySelectorAll(".wide").forEach(hintAtScrolling);
startBrowser();
