// The player's panels: a log's path and steps in the drawings of scene.js, and the Kohonen maps.

const TRAIL = 60; // steps behind the robot that are drawn boldly
const MOST_POINTS = 30000; // of a path; more would only cover one another

function tracePath(pen, log, view, first, end) {
  const [[xs, ys], [breaks]] = [log.position, log.breaks];
  const stride = Math.ceil((end - first) / MOST_POINTS);
  pen.beginPath();
  for (let row = first, joined = false; row < end; row++) {
    if (breaks[row] || Number.isNaN(xs[row])) joined = false;
    if ((end - 1 - row) % stride || Number.isNaN(xs[row])) continue;
    pen[joined ? "lineTo" : "moveTo"](view.x(xs[row]), view.y(ys[row]));
    joined = true;
  }
  pen.stroke();
}

/** The plan and the path of these rows. Returns the view. */
function drawFloor(pen, log, { first, end }) {
  const [xs, ys] = log.position.map((values) => summary(values, first, end));
  const extremes = [0, 1].map((side) => [xs[side], ys[side]]).filter(([x]) => Number.isFinite(x));
  const view = viewOf([...extremes, ...(log.plan?.shapes[0][1] ?? [])], log, pen);
  drawGrid(pen, view);
  if (log.plan) drawShapes(pen, view, log.plan);
  Object.assign(pen, { globalAlpha: 0.55, lineWidth: 1, strokeStyle: colour("blue") });
  tracePath(pen, log, view, first, end);
  if (log.plan) drawLandmarks(pen, view, log.plan);
  return view;
}

function drawStep(pen, log, view, row) {
  Object.assign(pen, { lineWidth: 2, strokeStyle: colour("blue") });
  tracePath(pen, log, view, Math.max(row - TRAIL, 0), row + 1);
  if (!Number.isNaN(log.position[0][row])) drawRobot(pen, view, log, log.at("position", row), log.heading[0][row]);
  drawBelief(pen, view, log.at("guesses", row));
}

/** The row whose pose is nearest to a point on the canvas. Of those that are about as near, the nearest in time. */
function rowNear(log, view, { first, end }, cursor, x, y) {
  const [xs, ys] = log.position;
  let [best, least] = [cursor, Infinity];
  for (let row = first; row < end; row++) {
    const cost = Math.hypot(view.x(xs[row]) - x, view.y(ys[row]) - y) + (4 * Math.abs(row - cursor)) / (end - first);
    if (cost < least) [best, least] = [row, cost];
  }
  return best;
}

function drawUnits(pen, [rows, cols], winner) {
  const [width, height, plain, won] = [pen.width / cols, pen.height / rows, colour("rule"), colour("blue")];
  for (let unit = 0; unit < rows * cols; unit++) {
    pen.fillStyle = unit === winner ? won : plain;
    pen.fillRect((unit % cols) * width, Math.floor(unit / cols) * height, 0.88 * width, 0.88 * height);
  }
}
