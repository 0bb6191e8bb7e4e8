// The data, and what every part of the page is built with.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const fixed = (value, digits) => (value === null ? "" : value.toFixed(digits));
// The metric that leads. A single line's score has one decimal less than a corpus's.
const { metric } = data;
const corpusScore = (value) => fixed(value, metric.digits);
const lineScore = (value) => fixed(value, metric.digits - 1);
// A bound just below 0 keeps its sign, but rounding noise has none.
const signed = (value) => (value < -(10 ** (-7 - metric.digits)) ? "-" : "+") + corpusScore(Math.abs(value));
// Names such as chrF keep their case.
const capitalised = (name) => (/^[a-z]+ /.test(name) ? name[0].toUpperCase() + name.slice(1) : name);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const blue = (strength) => `hsl(212 62% ${96 - 58 * strength}%)`;
const scale = (low, high) => (value) => (high > low ? (value - low) / (high - low) : 1);

// Text enters the page only as textContent, or through `append`, which makes text nodes.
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
  if (heading) addRow("th")(heading).className = "heading";
  return rows.map(addRow("td"));
}

// Hides these rows of a table until a button is pressed.
function fold(id, rows, label) {
  if (!rows.length) return;
  const button = document.createElement("button");
  const setOpen = (isOpen) => {
    for (const row of rows) row.hidden = !isOpen;
    button.ariaExpanded = isOpen;
    button.textContent = `${isOpen ? "Hide" : "Show"} ${label}`;
  };
  button.className = "unfold";
  button.addEventListener("click", () => setOpen(rows[0].hidden));
  byId(id).parentElement.after(button);
  setOpen(false);
}

const overflows = (box) => box.firstElementChild.offsetWidth > box.clientWidth + 1;

// Many systems hide scroll bars, so a table that is cut off says so.
function hintAtScrolling(box) {
  const hint = document.createElement("p");
  hint.className = "scroll-hint";
  hint.textContent = "Scroll sideways for more columns →";
  box.before(hint);
  const update = () => {
    hint.hidden = !overflows(box);
    box.tabIndex = hint.hidden ? -1 : 0;
    box.classList.toggle("scrolls", !hint.hidden);
    keepHeading();
  };
  // In a box that scrolls, a heading sticks to the box and no longer to the window.
  const keepHeading = () => box.style.setProperty("--above", `${hint.hidden ? 0 : Math.max(0, -box.getBoundingClientRect().top)}px`);
  addEventListener("scroll", keepHeading, { passive: true });
  const observer = new ResizeObserver(update);
  for (const element of [box, box.firstElementChild]) observer.observe(element);
  update();
}
