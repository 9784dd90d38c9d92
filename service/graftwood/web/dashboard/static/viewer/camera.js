// Pans and zooms an SVG by its viewBox.

export const READABLE = 0.78;
const TALLEST = 660;

export class Camera {
  constructor(svg) {
    Object.assign(this, { svg, x: 0, y: 0, scale: 1, bounds: null, aim: null, waiting: [] });
    svg.addEventListener("pointerdown", (down) => {
      const { x, y } = this;
      this.wasDragged = false;
      const move = (event) => {
        const dx = event.clientX - down.clientX, dy = event.clientY - down.clientY;
        this.wasDragged ||= Math.hypot(dx, dy) > 4;
        if (!this.wasDragged) return;
        this.aim = null;
        this.look(x - dx / this.scale, y - dy / this.scale);
      };
      addEventListener("pointermove", move);
      addEventListener("pointerup", () => removeEventListener("pointermove", move), { once: true });
    });
    // A plain wheel scrolls the page. A pinch arrives as a wheel with Ctrl.
    svg.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const box = svg.getBoundingClientRect();
      this.zoom(Math.exp(-Math.max(-50, Math.min(50, event.deltaY)) / 200), event.clientX - box.x, event.clientY - box.y);
    }, { passive: false });
    new ResizeObserver(() => this.isPrinting || requestAnimationFrame(() => this.onResize())).observe(svg);
    addEventListener("beforeprint", () => {
      this.isPrinting = true;
      const { x, y, width, height } = this.bounds ?? {};
      if (this.bounds) svg.setAttribute("viewBox", `${x} ${y} ${Math.max(width, 700)} ${height}`);
    });
    addEventListener("afterprint", () => { this.isPrinting = false; this.look(); });
  }

  get width() { return this.svg.clientWidth / this.scale; }
  get height() { return this.svg.clientHeight / this.scale; }
  get tallest() { return Math.min(TALLEST, 0.8 * innerHeight); }

  // A hidden frame has no size, so work that needs one waits until it is shown.
  whenShown(work) {
    if (this.svg.clientWidth && !this.waiting.length) work();
    else this.waiting.push(work);
  }

  // `aim` is the last framing, which is done again for a new width until the reader moves away.
  onResize() {
    const width = this.svg.clientWidth;
    if (!width || this.isPrinting) return;
    for (const work of this.waiting.splice(0)) work();
    if (width !== this.lastWidth) this.aim?.();
    this.lastWidth = width;
    this.look();
  }

  look(x = this.x, y = this.y) {
    Object.assign(this, { x, y });
    this.svg.setAttribute("viewBox", `${x} ${y} ${this.width} ${this.height}`);
  }

  zoom(factor, left = this.svg.clientWidth / 2, top = this.svg.clientHeight / 2) {
    const before = this.scale;
    this.aim = null;
    this.scale = Math.max(0.02, Math.min(2.5, before * factor));
    this.look(this.x + left / before - left / this.scale, this.y + top / before - top / this.scale);
  }

  // The frame grows with the tree, up to a point, and never shrinks under the pointer.
  cover(bounds) {
    this.bounds = bounds;
    this.svg.style.height = `${Math.max(this.svg.clientHeight + 2, Math.min(bounds.height, this.tallest))}px`;
  }

  // What cannot fit at the least scale is shown from its root.
  fit(least = READABLE) { this.frame(this.bounds, least, 0); }

  // Shows a rectangle as large as fits, up to life size. If it is too tall, the height `middle` is in view.
  frame(bounds, least = 0.02, middle = bounds.y) {
    const { x, y, width, height } = bounds;
    this.whenShown(() => {
      this.aim = () => this.frame(bounds, least, middle);
      this.scale = Math.max(least, Math.min(1, this.svg.clientWidth / width, this.svg.clientHeight / height));
      const spare = this.height - height;
      const top = spare >= -1 ? y - spare / 2 : Math.max(y, Math.min(y - spare, middle - this.height / 2));
      this.look(x - Math.max(0, this.width - width) / 2, top);
    });
  }

  // Moves no further than it must to show a rectangle.
  include(bounds) {
    const { x, y, width, height } = bounds;
    this.whenShown(() => {
      this.aim = () => this.include(bounds);
      this.look(Math.min(x, Math.max(this.x, x + width - this.width)), Math.min(y, Math.max(this.y, y + height - this.height)));
    });
  }
}
