// Lays out and draws the open part of a tree, from left to right so that labels have room.

export const WIDTH = 156, COLUMN = 196;
const LINE = 15, SPACE = 10, PADDING = 7, BAR = 74, COLOURS = 24;
const TITLE = "600 13px", BRANCH = "13px", SMALL = "11px";
const MARKS = { leaf: "now a leaf", replaced: "grafted over", raised: "grafted" };
const ruler = document.createElement("canvas").getContext("2d");
const family = getComputedStyle(document.body).fontFamily;

// Each subtree slides up against the outline of those above it, so leaves can share a row.
export function layOut(nodes) {
  for (const node of nodes) if (!node.lines) measure(node);
  for (const node of nodes.toReversed()) {
    const top = [], bottom = [], children = node.isOpen ? node.children : [];
    for (const child of children) {
      child.offset = child.top.reduce((least, y, depth) => (depth < bottom.length ? Math.max(least, bottom[depth] + SPACE - y) : least), 0);
      child.top.forEach((y, depth) => (top[depth] ??= y + child.offset));
      child.bottom.forEach((y, depth) => (bottom[depth] = y + child.offset));
      child.top = child.bottom = null;
    }
    const middle = (children.at(-1)?.offset ?? 0) / 2;
    for (const child of children) child.offset -= middle;
    node.top = [-node.rise, ...top.map((y) => y - middle)];
    node.bottom = [node.height / 2, ...bottom.map((y) => y - middle)];
  }
  for (const node of nodes) {
    node.x = node.above ? node.above.x + COLUMN : 0;
    node.y = node.above ? node.above.y + node.offset : 0;
  }
  const { top, bottom } = nodes[0], high = Math.min(...top), low = Math.max(...bottom);
  return { x: -14, y: high - 14, width: (top.length - 1) * COLUMN + WIDTH + 62, height: low - high + 28 };
}

// `rise` is from the middle of the box to the top of its branch's label.
function measure(node) {
  const inner = WIDTH - 2 * PADDING - 4, marks = [node.mark ?? MARKS[node.fate], node.edited && "hand-made", node.gap].filter(Boolean);
  const { branch, segment, title, cases, mark } = (node.lines = {
    branch: wrapped(node.branch, WIDTH + 6, BRANCH),
    segment: wrapped(node.name ?? "", inner, `italic ${BRANCH}`),
    title: wrapped(node.feature ?? node.answer, inner, TITLE),
    cases: node.rates.flatMap((rate) => wrapped(rate, inner + 6, SMALL)),
    mark: wrapped(marks.join("; "), inner, `700 ${SMALL}`),
  });
  node.height = LINE * (segment.length + title.length + cases.length + mark.length + 1) + 6;
  node.rise = node.height / 2 + LINE * branch.length + 4;
}

// The least rectangle that holds these nodes and their labels, with a margin.
export function boundsOf(nodes) {
  const x = Math.min(...nodes.map((node) => node.x)) - 24, y = Math.min(...nodes.map((node) => node.y - node.rise)) - 14;
  const right = Math.max(...nodes.map((node) => node.x)) + WIDTH + 44;
  const bottom = Math.max(...nodes.map((node) => node.y + node.height / 2)) + 14;
  return { x, y, width: right - x, height: bottom - y };
}

function add(parent, tag, attributes, text) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return parent.appendChild(element);
}

// Where a line may end, from best to worst: between words (a sign stays with its value), within a name, anywhere.
const BREAKS = [/(?<= )(?<! [=≤>] )/, /(?<=[ _/-])(?=\D)/, /(?:)/u];

function wrapped(text, width, font) {
  ruler.font = `${font} ${family}`;
  const fits = (line) => ruler.measureText(line.trimEnd()).width <= width;
  const pieces = (part, level) => (fits(part) || level === BREAKS.length ? [part] : part.split(BREAKS[level]).flatMap((piece) => pieces(piece, level + 1)));
  const lines = [];
  for (const piece of text ? pieces(text.replace(/\s/g, " "), 0) : []) {
    if (lines.length && fits(lines.at(-1) + piece)) lines[lines.length - 1] += piece;
    else lines.push(piece);
  }
  return lines;
}

// Returns where the next line would go.
function addLines(group, kind, lines, x, y) {
  if (!lines.length) return y;
  const text = add(group, "text", { class: kind });
  lines.forEach((line, at) => add(text, "tspan", { x, y: y + LINE * at }, line));
  return y + LINE * lines.length;
}

// A colour is the number of a label, or is given outright.
function paint(element, colour) {
  if (typeof colour === "number") element.classList.add(`c${colour % COLOURS}`);
  else element.style.setProperty("--colour", colour);
  return element;
}

export function drawLegend(place, { colours, caption }) {
  const made = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const legend = made("p", { className: "legend" });
  colours.forEach(([colour, name]) => {
    const entry = legend.appendChild(made("span", { className: "class" }));
    entry.append(paint(made("i", { className: "swatch" }), colour), made("bdi", { textContent: name }));
  });
  place.replaceChildren(legend, made("p", { className: "decision", textContent: caption, hidden: !caption }));
}

export const counted = (number) => number.toLocaleString("en", { maximumFractionDigits: number < 100 ? 1 : 0 });

export function drawEdge(layer, node, total, classes) {
  const from = node.above, x = from.x + WIDTH, bend = (x + node.x) / 2;
  add(layer, "path", {
    class: `edge ${node.fate} ${classes}`,
    d: `M${x} ${from.y}C${bend} ${from.y} ${bend} ${node.y} ${node.x} ${node.y}`,
    "stroke-width": 1 + (15 * node.cases) / total,
  });
}

export function drawNode(layer, node, classes) {
  const { height, lines } = node, top = -height / 2, bottom = height / 2;
  const group = add(layer, "g", {
    class: `node ${node.feature === null ? "is-leaf" : ""} ${node.fate} ${node.mark ? "departs" : ""} ${node.gap ? "gap" : ""} ${node.edited ? "edited" : ""} ${classes}`,
    transform: `translate(${node.x} ${node.y})`,
    role: "treeitem", tabindex: -1, "data-id": node.id, "aria-level": node.x / COLUMN + 1,
    ...(node.below ? { "aria-expanded": Boolean(node.isOpen) } : {}),
  });
  paint(group, node.label);
  const said = [`Node ${node.id}`, node.name, node.branch, `${node.below ? "tests" : "answers"} ${node.feature ?? node.answer}`, ...node.rates];
  add(group, "title", {}, [...said, node.fate === "cut" && "cut away", lines.mark.join("")].filter(Boolean).join("\n"));
  addLines(group, "branch", lines.branch, 2, top + 10 - LINE * lines.branch.length);
  add(group, "rect", { class: "box", y: top, width: WIDTH, height, rx: 5 });
  let x = PADDING, y = top + 16;
  for (const kind of ["segment", "title", "cases", "mark"]) y = addLines(group, kind, lines[kind], x, y);
  add(group, "text", { class: "number", x: WIDTH - PADDING, y, "text-anchor": "end" }, `node ${node.id}`);
  for (const [label, weight] of node.mix) {
    const width = (BAR * weight) / (node.cases || 1);
    paint(add(group, "rect", { class: "share", x, y: bottom - 12, width, height: 6 }), label);
    x += width;
  }
  if (node.below) {
    const text = node.isOpen ? "−" : `+${counted(node.below)}`, width = node.isOpen ? 16 : 10 + 6.5 * text.length;
    const fold = add(group, "g", { class: "fold", transform: `translate(${WIDTH - 6} 0)` });
    add(fold, "rect", { y: -8, width, height: 16, rx: 8 });
    add(fold, "text", { x: width / 2, y: 4, "text-anchor": "middle" }, text);
  }
  return group;
}
