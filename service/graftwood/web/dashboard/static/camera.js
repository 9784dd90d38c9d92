// Pans and zooms an SVG by its viewBox.

export const READABLE = 0.78, TALLEST = 660;

export class Camera {
  constructor(svg) {
    Object.assign(this, { svg, x: 0, y: 0, scale: 1, bounds: null });
    svg.addEventListener("pointerdown", (down) => {
      const { x, y } = this;
      this.wasDragged = false;
      const move = (event) => {
        const dx = event.clientX - down.clientX, dy = event.clientY - down.clientY;
        this.wasDragged ||= Math.hypot(dx, dy) > 4;
        if (this.wasDragged) this.look(x - dx / this.scale, y - dy / this.scale);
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
    new ResizeObserver(() => this.isPrinting || this.look()).observe(svg);
    addEventListener("beforeprint", () => {
      this.isPrinting = true;
      const { x, y, width, height } = this.bounds ?? {};
      if (this.bounds) svg.setAttribute("viewBox", `${x} ${y} ${Math.max(width, 700)} ${height}`);
    });
    addEventListener("afterprint", () => { this.isPrinting = false; this.look(); });
  }

  get width() { return this.svg.clientWidth / this.scale; }
  get height() { return this.svg.clientHeight / this.scale; }

  look(x = this.x, y = this.y) {
    Object.assign(this, { x, y });
    this.svg.setAttribute("viewBox", `${x} ${y} ${this.width} ${this.height}`);
  }

  zoom(factor, left = this.svg.clientWidth / 2, top = this.svg.clientHeight / 2) {
    const before = this.scale;
    this.scale = Math.max(0.02, Math.min(2.5, before * factor));
    this.look(this.x + left / before - left / this.scale, this.y + top / before - top / this.scale);
  }

  // The frame grows with the tree, up to a point, and never shrinks under the pointer.
  cover(bounds) {
    this.bounds = bounds;
    this.svg.style.height = `${Math.max(this.svg.clientHeight + 2, Math.min(bounds.height, TALLEST))}px`;
  }

  // What cannot fit at the least scale is shown from its root.
  fit(least = READABLE) {
    const { x, y, width, height } = this.bounds;
    this.scale = Math.max(least, Math.min(1, this.svg.clientWidth / width, this.svg.clientHeight / height));
    const spare = this.height - height;
    const top = spare >= -1 ? y - spare / 2 : Math.max(y, Math.min(y - spare, -this.height / 2));
    this.look(x - Math.max(0, this.width - width) / 2, top);
  }

  include(left, top, right, bottom) {
    this.look(Math.min(left, Math.max(this.x, right - this.width)), Math.min(top, Math.max(this.y, bottom - this.height)));
  }
}
