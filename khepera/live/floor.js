// A canvas that shows a floor, and turns the mouse, a finger or the keys into clicks and drags on it, in mm.

const SLIP = 6; // pixels that a click may move before it is a drag
const MOST_ZOOM = 16;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

const byId = (id) => document.getElementById(id);
const distance = (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]);

/**
 * `scene` has `extent()`, the points to fit; `draw(pen, view)`; and `tools`, by the values of the radio buttons.
 * A tool has `click(point)`, `grab(point)` or both. `grab` may return a drag: { preview(pen, view, to), drop(to) }.
 */
class Floor {
  zoom = 1;
  shift = [0, 0];
  pointer = null;
  press = null; // { from, drag }, while a button is down or Enter has taken hold

  constructor(name, scene) {
    Object.assign(this, { name, scene, canvas: byId(name) });
    const on = (kind, handle) => this.canvas.addEventListener(kind, (event) => (handle(event), redraw()));
    const follow = (event) => (this.pointer = this.view?.pointAt(event.offsetX, event.offsetY));
    on("mousedown", (event) => (event.preventDefault(), document.activeElement.blur())); // The arrows go on driving.
    on("pointerdown", (event) => {
      if (event.button || !follow(event)) return;
      this.canvas.setPointerCapture(event.pointerId);
      this.take();
    });
    on("pointermove", (event) => follow(event) && this.pan());
    on("pointerup", (event) => follow(event) && this.release());
    for (const kind of ["pointercancel", "pointerleave", "blur"]) on(kind, () => (this.press = this.pointer = null));
    on("focus", () => (this.pointer = this.middle));
    on("keydown", (event) => this.onKey(event));
    byId(`${name}-in`).onclick = () => this.zoomBy(2);
    byId(`${name}-out`).onclick = () => this.zoomBy(0.5);
    new ResizeObserver(redraw).observe(this.canvas);
  }

  get choice() {
    return document.querySelector(`[name=${this.name}-tool]:checked:enabled`);
  }

  get tool() {
    return this.scene.tools[this.choice?.value] ?? {};
  }

  get middle() {
    return this.view?.pointAt(this.canvas.clientWidth / 2, this.canvas.clientHeight / 2);
  }

  /** Whether a point is under a finger that is at the other. */
  isNear(one, other, pixels = 14) {
    return distance(one, other) * this.view.scale < pixels;
  }

  take() {
    this.press = { from: this.pointer, drag: this.tool.grab?.(this.pointer) };
  }

  /** A drag that has hold of nothing moves the view, and is no click. */
  pan() {
    const { press, pointer } = this;
    if (!press || press.drag || !(press.pans ||= !this.isNear(press.from, pointer, SLIP)) || this.zoom === 1) return;
    this.shift = this.shift.map((mm, axis) => mm + press.from[axis] - pointer[axis]);
    this.draw();
  }

  release() {
    const { press, pointer } = this;
    this.press = null;
    if (!press || press.pans) return;
    if (this.isNear(press.from, pointer, SLIP)) this.tool.click?.(press.from);
    else press.drag?.drop(pointer);
  }

  onKey(event) {
    if (!this.view || !(event.key in ARROWS || event.key === "Enter")) return;
    event.preventDefault();
    event.stopPropagation();
    this.pointer ??= this.middle;
    if (event.key in ARROWS) {
      const stride = (event.shiftKey ? 40 : 8) / this.view.scale;
      this.pointer = this.pointer.map((mm, axis) => mm + stride * ARROWS[event.key][axis]);
    } else if (this.press) this.release();
    else {
      this.take();
      if (!this.press.drag) this.release();
    }
  }

  zoomBy(factor) {
    this.zoom = clamp(this.zoom * factor, 1, MOST_ZOOM);
    if (this.zoom === 1) this.shift = [0, 0];
    redraw();
  }

  draw() {
    if (!this.canvas.clientWidth) return;
    const pen = penFor(this.canvas);
    const [low, high] = [Math.min, Math.max].map((pick) => {
      return [0, 1].map((axis) => this.scene.extent().reduce((most, point) => pick(most, point[axis]), pick()));
    });
    const middle = this.shift.map((mm, axis) => mm + (low[axis] + high[axis]) / 2);
    const corners = [-0.5, 0.5].map((side) => middle.map((mm, axis) => mm + (side * (high[axis] - low[axis])) / this.zoom));
    const view = (this.view = viewOf(corners, state.robot, pen));
    drawGrid(pen, view);
    this.scene.draw(pen, view);
    Object.assign(pen, { globalAlpha: 1, lineWidth: 1.5, strokeStyle: colour("ink") });
    if (this.pointer) this.press?.drag?.preview(pen, view, this.pointer);
    if (this.pointer && document.activeElement === this.canvas) {
      const cross = new Path2D(`M${view.x(this.pointer[0])} ${view.y(this.pointer[1])} m-9 0 h18 m-9 -9 v18`);
      Object.assign(pen, { globalAlpha: 1, strokeStyle: colour("ink") }).stroke(cross);
    }
    this.canvas.classList.toggle("drags", this.zoom > 1 || "grab" in this.tool);
    write(`${this.name}-pointer`, this.pointer ? `${coordinates(this.pointer)} mm` : "");
    if (this.pointer) {
      const [x, y] = [clamp(view.x(this.pointer[0]), 50, pen.width - 50), clamp(view.y(this.pointer[1]), 0, pen.height - 40)];
      byId(`${this.name}-pointer`).style.translate = `calc(${x}px - 50%) ${y + 16}px`;
    }
    write(`${this.name}-hint`, this.choice?.dataset.hint ?? "");
  }
}
