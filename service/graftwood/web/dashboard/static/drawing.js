// Lays out and draws the open part of a tree, from left to right so that labels have room.

export const WIDTH = 138, COLUMN = 176;
const HEIGHT = 40, ROW = 64, LINE = 14, TITLE = "600 13px";
const MARKS = { leaf: "now a leaf", replaced: "grafted over", raised: "grafted" };
const ruler = document.createElement("canvas").getContext("2d");
const family = getComputedStyle(document.body).fontFamily;

// Each subtree slides up against the outline of those above it, so leaves can share a row.
export function layOut(nodes) {
  for (const node of nodes) node.lines ??= wrapped(node.feature ?? node.class);
  const row = ROW + (nodes.some((node) => node.lines.length > 1) ? LINE : 0);
  for (const node of nodes.toReversed()) {
    const top = [], bottom = [], children = node.isOpen ? node.children : [];
    for (const child of children) {
      child.offset = child.top.reduce((least, y, depth) => (depth < bottom.length ? Math.max(least, bottom[depth] + row - y) : least), 0);
      child.top.forEach((y, depth) => (top[depth] ??= y + child.offset));
      child.bottom.forEach((y, depth) => (bottom[depth] = y + child.offset));
      child.top = child.bottom = null;
    }
    const middle = (children.at(-1)?.offset ?? 0) / 2;
    for (const child of children) child.offset -= middle;
    node.top = [0, ...top.map((y) => y - middle)];
    node.bottom = [0, ...bottom.map((y) => y - middle)];
  }
  for (const node of nodes) {
    node.x = node.above ? node.above.x + COLUMN : 0;
    node.y = node.above ? node.above.y + node.offset : 0;
  }
  const { top, bottom } = nodes[0], high = Math.min(...top), low = Math.max(...bottom);
  return { x: -14, y: high - 54, width: (top.length - 1) * COLUMN + WIDTH + 62, height: low - high + 96 };
}

function add(parent, tag, attributes, text) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return parent.appendChild(element);
}

// A long name loses its middle, since names often differ only at the end.
function shortened(text, width, font) {
  ruler.font = `${font} ${family}`;
  const letters = [...text.replace(/\s/g, " ")];
  let shown = letters.join("");
  for (let kept = Math.min(letters.length - 1, 40); kept > 3 && ruler.measureText(shown).width > width; kept--) {
    shown = `${letters.slice(0, Math.ceil(kept * 0.6)).join("")}…${letters.slice(-Math.floor(kept * 0.4)).join("")}`;
  }
  return shown;
}

// Where missing values go must survive the shortening, and a number loses its last decimals first.
function branchLabel(branch) {
  const [, test, gaps = ""] = branch.match(/^(.*?)( or missing)?$/s);
  ruler.font = `13px ${family}`;
  const width = WIDTH + 8 + (gaps ? 16 : 0) - ruler.measureText(gaps).width;
  let shown = test;
  while (ruler.measureText(shown).width > width && /^[≤>] -?[\d,]+\.\d{2,}…?$/.test(shown)) shown = shown.replace(/\d…?$/, "…");
  return shortened(shown, width, "13px") + gaps;
}

function wrapped(name) {
  const fitted = (text) => shortened(text, WIDTH - 16, TITLE);
  if (fitted(name) === name) return [name];
  const breaks = [...name.slice(0, 40).matchAll(/[\s_-]/g)].map((gap) => gap.index + 1);
  const cut = breaks.findLast((end) => !fitted(name.slice(0, end)).includes("…"));
  return cut && cut < name.length ? [fitted(name.slice(0, cut)), fitted(name.slice(cut))] : [fitted(name)];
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
  const height = HEIGHT + LINE * (node.lines.length - 1), top = -height / 2, bottom = height / 2;
  const name = node.feature ?? node.class, cases = `${counted(node.cases)} ${node.cases === 1 ? "case" : "cases"}`;
  const group = add(layer, "g", {
    class: `node c${node.label % 8} ${node.feature === null ? "is-leaf" : ""} ${node.fate} ${node.mark ? "departs" : ""} ${classes}`,
    transform: `translate(${node.x} ${node.y})`,
    role: "treeitem", tabindex: -1, "data-id": node.id, "aria-level": node.x / COLUMN + 1,
    ...(node.below ? { "aria-expanded": Boolean(node.isOpen) } : {}),
  });
  const way = node.above ? `${node.above.feature} ${node.branch}\n` : "";
  add(group, "title", {}, `${way}${node.below ? "tests" : "answers"} ${name}\n${cases}${node.fate && `, ${MARKS[node.fate] ?? "cut away"}`}`);
  add(group, "text", { class: "branch", x: 2, y: top - 5 }, branchLabel(node.branch));
  add(group, "rect", { class: "box", y: top, width: WIDTH, height, rx: 5 });
  node.lines.forEach((line, at) => add(group, "text", { class: "title", x: 7, y: top + 16 + LINE * at }, line));
  const mark = node.mark ?? MARKS[node.fate];
  add(group, "text", { class: "cases", x: 7, y: bottom - 11 }, mark ? counted(node.cases) : cases);
  if (mark) add(group, "text", { class: "mark", x: WIDTH - 10, y: bottom - 11, "text-anchor": "end" }, mark);
  let x = 7;
  for (const [label, weight] of node.mix) {
    const width = ((WIDTH - 14) * weight) / node.cases;
    add(group, "rect", { class: `share c${label % 8}`, x, y: bottom - 8, width, height: 5 });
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
