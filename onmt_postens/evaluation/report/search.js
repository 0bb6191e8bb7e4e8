// Finding and highlighting what the reader typed.

// Scripts that are written without spaces have no word edges to look for.
const UNSPACED = ["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar"].map((name) => `\\p{scx=${name}}`);
const WORD_CHARACTER = `(?:[\\p{L}\\p{N}\\p{M}_](?<![${UNSPACED.join("")}](?<![\\u0300-\\u036f])))`;

// Keyboards have the first of each, and typeset text often has another.
const LOOKALIKES = ["'’‘ʼ´`′׳", '"“”„«»″״', "-‐‑‒–—−־"];

// The pattern that finds `query` as it is typed, in any letter case; null for a blank one.
function searchPattern(query, insideWords) {
  const wanted = query.trim();
  if (!wanted) return null;
  const anyOf = (sign) => {
    const kin = LOOKALIKES.find((signs) => signs.includes(sign));
    return kin ? `[${kin}]` : sign;
  };
  const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\s+/g, "\\s+").replace(/./gu, anyOf);
  const spellings = new Set([wanted, wanted.normalize("NFC"), wanted.normalize("NFD"), wanted.replaceAll("...", "…"), wanted.replaceAll("…", "...")]);
  const needsEdge = (pattern) => !insideWords && new RegExp(pattern, "u").test(wanted);
  const before = needsEdge(`^${WORD_CHARACTER}`) ? `(?<!${WORD_CHARACTER})` : "";
  const after = needsEdge(`${WORD_CHARACTER}$`) ? `(?!${WORD_CHARACTER})` : "";
  // The look-ahead comes first because it is far quicker to fail than the test for an edge.
  const text = `(?:${[...spellings].map(literal).join("|")})`;
  return new RegExp(`(?=${text})${before}${text}${after}`, "giu");
}

function highlight(element, pattern) {
  if (!pattern) return;
  const text = element.textContent;
  let done = 0;
  element.replaceChildren();
  for (const match of text.matchAll(pattern)) {
    element.append(text.slice(done, match.index));
    add(element, "mark", match[0]);
    done = match.index + match[0].length;
  }
  element.append(text.slice(done));
}
