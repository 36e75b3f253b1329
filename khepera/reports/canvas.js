// What all drawing shares.

const colour = (name, element = document.documentElement) => getComputedStyle(element).getPropertyValue(`--${name}`);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const grouped = (number) => number.toLocaleString("en");

/** A cleared context that counts in CSS pixels, is sharp on any screen, and knows its size. */
function penFor(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const type = { font: "11px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" };
  return Object.assign(pen, type, { width, height, lineJoin: "round", fillStyle: colour("faint") });
}

/** Round numbers from low to high: about so many of them, and no closer than 1. */
function ticks(low, high, count) {
  const rough = Math.max((high - low) / Math.max(count, 1), 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * [1, 2, 5, 10].find((factor) => power * factor >= rough);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, index) => (first + index) * gap || 0);
}

/** Call `handle(x, y)` for a click, and all through a drag. A finger that scrolls the page does neither. */
function onPoint(canvas, handle) {
  canvas.addEventListener("click", (event) => handle(event.offsetX, event.offsetY));
  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  canvas.addEventListener("pointermove", (event) => {
    const dragged = event.pointerType !== "touch" || Math.abs(event.movementX) > Math.abs(event.movementY);
    if (event.buttons && dragged) handle(event.offsetX, event.offsetY);
  });
}
