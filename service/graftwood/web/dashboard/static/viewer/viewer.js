// A tree that loads its nodes as they are opened, and can be searched and walked by keyboard.
import { ask } from "../common/requests.js";
import { Camera, READABLE } from "./camera.js";
import { COLUMN, boundsOf, counted, drawEdge, drawLegend, drawNode, layOut } from "./drawing.js";

const MOST_OPENED = 1500;

export class Viewer {
  // `marks` holds words that make some nodes stand out, by id, and `notes` words that do not.
  constructor(element, marks = {}, notes = {}) {
    Object.assign(this, { element, marks, notes });
    this.svg = element.querySelector("svg");
    this.status = element.querySelector("[role=status]");
    this.legend = element.insertBefore(document.createElement("div"), this.svg);
    this.camera = new Camera(this.svg);
    this.panel = document.getElementById(`${element.id}-node`);
    for (const button of element.querySelectorAll("[data-do]")) button.onclick = () => this.attempt(this[button.dataset.do]());
    const box = element.querySelector("input");
    box.oninput = () => {
      clearTimeout(this.typing);
      this.typing = setTimeout(() => this.attempt(this.search(box.value.trim())), 250);
    };
    box.addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      clearTimeout(this.typing);
      const text = box.value.trim();
      this.attempt(text === this.searched ? this.nextMatch(event.shiftKey ? -1 : 1) : this.search(text));
    });
    this.svg.onclick = (event) => {
      const node = this.nodeAt(event);
      if (node && !this.camera.wasDragged) this.attempt(event.target.closest(".fold") ? this.toggle(node) : this.select(node));
    };
    this.svg.addEventListener("keydown", (event) => this.onKey(event));
    this.svg.addEventListener("keyup", (event) => {
      if (event.key === "Tab" && this.nodeAt(event)) this.visit(this.nodeAt(event)); // it may have been panned away
    });
  }

  attempt(work) { return Promise.resolve(work).catch((error) => (this.status.textContent = this.status.title = error.message)); }
  nodeAt(event) { return this.nodes?.get(Number(event.target.closest(".node")?.dataset.id)); }
  fetch(query, path = "") { return ask(`${this.element.dataset.url}/nodes${path}?${new URLSearchParams({ ...this.query, ...query })}`); }

  start(setting = {}) { return (this.started = this.loadTop(setting)); }

  async loadTop(setting) {
    const query = (this.query = { stage: this.element.dataset.stage, ...setting });
    const { nodes, legend } = await this.fetch();
    if (query !== this.query) return; // the slider has moved on
    Object.assign(this, { nodes: new Map(), lit: new Set(), matches: [], searched: null, selected: null, current: 0 });
    this.take(nodes);
    drawLegend(this.legend, legend);
    this.camera.whenShown(() => {
      this.foldToFit();
      this.draw();
      this.camera.fit();
    });
  }

  // What would run off the frame starts folded: the deepest first, and of those the lightest.
  foldToFit() {
    const wanted = new Set([...this.lit, ...this.pathTo(this.current)]); // asked for while it was hidden
    const open = this.shown().filter((node) => node.isOpen && !wanted.has(node.id)).sort((a, b) => b.x - a.x || a.cases - b.cases);
    for (const node of open) {
      const { width, height } = layOut(this.shown());
      if (width * READABLE <= this.svg.clientWidth && height * READABLE <= this.camera.tallest) return;
      node.isOpen = false;
    }
  }

  pathTo(id) {
    const path = [];
    for (let node = this.nodes.get(id); node; node = node.above) path.push(node.id);
    return path;
  }

  shown() {
    const shown = [], pending = [this.nodes.get(0)];
    while (pending.length) {
      const node = pending.pop();
      shown.push(node);
      if (node.isOpen) for (const child of node.children.toReversed()) pending.push(child);
    }
    return shown;
  }

  async load(query) {
    await this.started;
    const known = this.nodes, { nodes } = await this.fetch(query);
    if (known !== this.nodes) return;
    this.take(nodes);
    this.draw();
  }

  // Nodes come in pre-order, and with all their siblings.
  take(nodes) {
    for (const node of nodes) {
      const above = this.nodes.get(node.parent);
      if (above) above.isOpen = true;
      if (this.nodes.has(node.id)) continue;
      if (node.id in this.notes) node.rates.push(this.notes[node.id]);
      this.nodes.set(node.id, Object.assign(node, { above, children: [], mark: this.marks[node.id] }));
      above?.children.push(node);
    }
  }

  draw() {
    const root = this.nodes.get(0), anchor = this.nodes.get(this.current), before = anchor.y;
    const shown = this.shown(), hadFocus = this.svg.contains(document.activeElement);
    this.camera.cover(layOut(shown));
    const layer = document.createDocumentFragment(), matches = new Set(this.matches);
    const classes = (node) => `${this.lit.has(node.id) ? "lit" : ""} ${matches.has(node.id) ? "match" : ""}`;
    for (const node of shown.slice(1)) drawEdge(layer, node, root.cases, classes(node));
    for (const node of shown) node.element = drawNode(layer, node, classes(node));
    this.svg.replaceChildren(layer);
    this.selected?.element.setAttribute("aria-selected", true);
    anchor.element.tabIndex = 0;
    if (hadFocus) anchor.element.focus({ preventScroll: true });
    this.camera.look(this.camera.x, this.camera.y + anchor.y - (before ?? anchor.y)); // it stays under the pointer
    this.status.textContent = shown.length > root.below ? "" : `${counted(shown.length)} of ${counted(root.below + 1)} nodes`;
  }

  visit(node, beyond = 0) {
    this.nodes.get(this.current).element.tabIndex = -1;
    this.current = node.id;
    node.element.tabIndex = 0;
    const bounds = boundsOf([node]);
    this.camera.include({ ...bounds, width: bounds.width + beyond });
  }

  async toggle(node) {
    if (!node.below) return;
    this.visit(node, node.isOpen ? 0 : COLUMN);
    if (!node.children.length) return this.load({ root: node.id });
    node.isOpen = !node.isOpen;
    this.draw();
  }

  async select(node) {
    this.selected?.element.removeAttribute("aria-selected");
    this.selected = node;
    node.element.setAttribute("aria-selected", true);
    this.visit(node);
    if (!this.panel) return;
    const html = await this.fetch({}, `/${node.id}`);
    if (this.selected === node) this.panel.innerHTML = html;
  }

  async reveal(ids) {
    if (!ids.length) return;
    await this.load({ reveal: ids.join(",") });
    this.visit(this.nodes.get(ids[0]));
    return this.nodes.get(ids[0]);
  }

  // Shows the whole way to the nodes that answered a case. `gaps` are tests at which it had no value.
  async light(ids, gaps = []) {
    if (ids.length) await this.reveal(ids);
    else await this.started;
    this.lit = new Set(ids.flatMap((id) => this.pathTo(id)));
    for (const node of this.nodes.values()) {
      const gap = this.gapAt(node, gaps);
      if (gap !== node.gap) Object.assign(node, { gap, lines: null });
    }
    this.draw();
    if (!ids.length) return;
    this.camera.frame(boundsOf([...this.lit].map((id) => this.nodes.get(id))));
    this.svg.scrollIntoView({ block: "nearest" });
  }

  gapAt(node, gaps) {
    if (!this.lit.has(node.id) || !node.below) return;
    const taken = node.children.filter((child) => this.lit.has(child.id)).length;
    if (!taken) return "no branch: fell back here";
    if (taken > 1) return "no value: shared out";
    if (gaps.includes(node.id)) return "no value";
  }

  async search(text) {
    this.text = text;
    await this.started;
    const { matches, total } = text ? await this.fetch({ search: text }) : { matches: [] };
    if (text !== this.text) return;
    Object.assign(this, { matches, total, searched: text, place: -1 });
    this.draw();
    await this.nextMatch();
  }

  async nextMatch(step = 1) {
    const { matches } = this;
    if (!matches.length) return this.searched && (this.status.textContent = "No match");
    const place = (this.place = (this.place + step + matches.length) % matches.length);
    const node = await this.reveal([matches[place]]);
    if (matches !== this.matches || place !== this.place) return;
    this.camera.frame(boundsOf([node]));
    this.status.textContent = `${place + 1} of ${counted(this.total)}${this.total > 1 ? "; Enter for the next" : ""}`;
    this.element.scrollIntoView({ block: "nearest" });
  }

  onKey(event) {
    const node = this.nodeAt(event);
    if (!node || event.ctrlKey || event.metaKey || event.altKey) return;
    const go = (to) => { if (to) { this.visit(to); to.element.focus({ preventScroll: true }); } };
    const column = this.shown().filter((each) => each.x === node.x), beside = (step) => column[column.indexOf(node) + step];
    const action = {
      ArrowLeft: () => go(node.above),
      ArrowRight: () => (node.isOpen ? go(node.children[0]) : this.toggle(node)),
      ArrowUp: () => go(beside(-1)),
      ArrowDown: () => go(beside(1)),
      Home: () => go(this.nodes.get(0)),
      Enter: () => this.select(node),
      " ": () => this.toggle(node),
      "+": () => this.zoomIn(),
      "=": () => this.zoomIn(),
      "-": () => this.zoomOut(),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    this.attempt(action());
  }

  async unfold() { await this.load({ budget: MOST_OPENED }); this.camera.fit(0.3); }
  async fit() { await this.started; this.camera.fit(0.02); }
  zoomIn() { this.camera.zoom(1.3); }
  zoomOut() { this.camera.zoom(1 / 1.3); }
}
