// Draws a floor plan, a robot, its belief and its sensor ring. It needs only canvas.js, and knows nothing of logs or pages.
//
// Points are [x, y] in mm, and a heading is in radians to the left of the x axis.
// A plan is { shapes: [[kind, corners]], lamps: [point], places: [[name, x, y]] }, and its first shape is the floor.
// A robot is { radius, bearings, proximityScale, lightScale }. Each scale is [each sensor's rest, the full reading].

const MARGIN = 32; // pixels at the left of a plan, for its scale; half as many below
const WIDEST_LABEL = 130; // pixels
const RINGS = { proximity: [0.72, 1, "blue"], light: [0.45, 0.68, "orange"] }; // shares of the outer radius

function disc(pen, x, y, radius) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
}

/** Fits these points to a canvas. Gives `x` and `y` from mm to pixels, and `pointAt` for the way back. */
function viewOf(points, robot, { width, height }) {
  const [[left, right], [bottom, top]] = [0, 1].map((axis) => {
    const values = points.map((point) => point[axis]);
    return [Math.min(...values), Math.max(...values)];
  });
  const span = (low, high) => Math.max(high - low + 2 * robot.radius, 12 * robot.radius);
  const scale = Math.min((width - MARGIN) / span(left, right), (height - MARGIN / 2) / span(bottom, top));
  const x = (mm) => (width + MARGIN) / 2 + scale * (mm - (left + right) / 2);
  const y = (mm) => (height - MARGIN / 2) / 2 - scale * (mm - (bottom + top) / 2);
  return { x, y, scale, pointAt: (across, down) => [(across - x(0)) / scale, (y(0) - down) / scale] };
}

/** As `run --to` takes it. */
const coordinates = (point) => point.map((mm) => Math.round(mm) || 0).join(",");

function drawGrid(pen, { x, y, pointAt }) {
  const floor = pen.height - MARGIN / 2;
  const [[left, bottom], [right, top]] = [pointAt(MARGIN, floor), pointAt(pen.width - 14, 6)];
  const gridLine = (box, label, ...where) => {
    Object.assign(pen, { fillStyle: colour("rule") }).fillRect(...box);
    Object.assign(pen, { fillStyle: colour("faint") }).fillText(label, ...where);
  };
  for (const mm of ticks(left, right, pen.width / 65)) gridLine([x(mm), 0, 0.5, floor], mm, x(mm), floor + 9);
  for (const mm of ticks(bottom, top, pen.width / 65)) gridLine([MARGIN, y(mm), pen.width, 0.5], mm, MARGIN / 2, y(mm));
}

function drawShapes(pen, { x, y }, plan) {
  pen.strokeStyle = colour("grey");
  for (const [kind, corners] of plan.shapes) {
    pen.beginPath();
    corners.forEach((corner) => pen.lineTo(x(corner[0]), y(corner[1])));
    pen.closePath();
    pen.fillStyle = colour({ floor: "blue", zone: "pink" }[kind] ?? "grey");
    pen.globalAlpha = { floor: 0.1, patch: 0.15, zone: 0.3 }[kind] ?? 0.8;
    pen.fill();
    Object.assign(pen, { globalAlpha: 1, lineWidth: kind === "floor" ? 2.5 : 0.5 }).stroke();
  }
}

/** The lamps and the named places, which go on top of a path. */
function drawLandmarks(pen, { x, y }, plan) {
  Object.assign(pen, { globalAlpha: 1, lineWidth: 1, fillStyle: "gold", strokeStyle: colour("orange") });
  for (const lamp of plan.lamps) {
    pen.beginPath();
    for (let point = 0; point < 10; point++) {
      const [reach, angle] = [point % 2 ? 4 : 9, (point * Math.PI) / 5];
      pen.lineTo(x(lamp[0]) + reach * Math.sin(angle), y(lamp[1]) - reach * Math.cos(angle));
    }
    pen.closePath();
    pen.fill();
    pen.stroke();
  }
  for (const [name, ...place] of plan.places) {
    Object.assign(pen, { fillStyle: colour("green") }).fillRect(x(place[0]) - 3, y(place[1]) - 3, 6, 6);
    drawLabel(pen, name, x(place[0]), y(place[1]));
  }
}

/** Above a pixel, in as many lines as it needs, and all on the canvas. */
function drawLabel(pen, name, x, y) {
  const width = (words) => pen.measureText(words.trim()).width;
  const pieces = name.split(/(?<= )/).flatMap((word) => (width(word) > WIDEST_LABEL ? [...word] : word));
  const lines = [""];
  for (const piece of pieces) lines.push(width(lines.at(-1) + piece) > WIDEST_LABEL ? piece : lines.pop() + piece);
  const half = Math.max(...lines.map(width)) / 2;
  const top = y > 12 * lines.length + 6 ? y - 12 * lines.length : y + 12;
  pen.fillStyle = colour("ink");
  lines.forEach((line, index) => pen.fillText(line.trim(), clamp(x, MARGIN + half, pen.width - half), top + 12 * index));
}

function drawRobot(pen, view, robot, [x, y], heading) {
  const radius = Math.max(robot.radius * view.scale, 5);
  Object.assign(pen, { globalAlpha: 1, lineWidth: 1.5, strokeStyle: colour("ink"), fillStyle: colour("card") });
  disc(pen, view.x(x), view.y(y), radius);
  pen.fill();
  pen.moveTo(view.x(x), view.y(y));
  pen.lineTo(view.x(x) + radius * Math.cos(heading), view.y(y) - radius * Math.sin(heading));
  pen.stroke();
}

/** `guesses` holds x, y, x, y and so on. */
function drawBelief(pen, view, guesses) {
  Object.assign(pen, { globalAlpha: 0.7, fillStyle: colour("purple") });
  for (let index = 0; index < guesses.length; index += 2) {
    disc(pen, view.x(guesses[index]), view.y(guesses[index + 1]), 2.2);
    pen.fill();
  }
}

/** From 0 to 1: how strongly a reading of "proximity" or "light" is drawn. The root lets faint ones show. */
function strength(robot, sense, sensor, reading) {
  const [rests, full] = robot[`${sense}Scale`];
  if (sensor >= rests.length && sense === "proximity") return 1 - reading / full; // It looks down; an edge shows.
  const rest = rests[sensor] ?? rests[0];
  return Math.sqrt(clamp(((reading - rest) / (full - rest) - 0.015) / 0.985, 0, 1)) || 0;
}

/** On the canvas, for a bearing in degrees to the robot's left. */
const angleOf = (bearing) => -Math.PI / 2 - (bearing * Math.PI) / 180;
const ringRadius = ({ width, height }) => Math.max(Math.min(width, height) / 2 - 14, 0);

/** `readings` is { proximity, light }, raw and by sensor. `arrows` has a bearing under the name of each colour. */
function drawRings(pen, robot, readings, arrows = {}) {
  const radius = ringRadius(pen);
  const along = (bearing, reach) => [reach * Math.cos(angleOf(bearing)), reach * Math.sin(angleOf(bearing))];
  pen.translate(pen.width / 2, pen.height / 2);
  robot.bearings.forEach((bearing, sensor) => pen.fillText(sensor, ...along(bearing, radius + 9)));
  pen.strokeStyle = colour("rule");
  disc(pen, 0, 0, 0.4 * radius);
  pen.stroke();
  pen.fill(new Path2D("M0 -7 l5 12 l-5 -3 l-5 3 z"));
  for (const [sense, [inner, outer, ink]] of Object.entries(RINGS)) {
    pen.fillStyle = colour(ink);
    readings[sense].slice(0, robot.bearings.length).forEach((reading, sensor) => {
      const angle = angleOf(robot.bearings[sensor]);
      pen.beginPath();
      pen.arc(0, 0, outer * radius, angle - 0.16, angle + 0.16);
      pen.arc(0, 0, inner * radius, angle + 0.16, angle - 0.16, true);
      pen.closePath();
      Object.assign(pen, { globalAlpha: strength(robot, sense, sensor, reading) }).fill();
      Object.assign(pen, { globalAlpha: 0.45, strokeStyle: colour("grey") }).stroke();
    });
  }
  for (const [ink, bearing] of Object.entries(arrows)) {
    if (!Number.isFinite(bearing)) continue;
    pen.save();
    pen.rotate(angleOf(bearing));
    Object.assign(pen, { globalAlpha: 1, lineWidth: 2, strokeStyle: colour(ink) });
    pen.stroke(new Path2D(`M10 0 H${0.38 * radius} m-6 -4 l6 4 l-6 4`));
    pen.restore();
  }
}

/** The sense and the sensor that are drawn nearest to a pixel of the rings. */
function sensorAt(robot, canvas, x, y) {
  const size = { width: canvas.clientWidth, height: canvas.clientHeight };
  const [across, down] = [x - size.width / 2, y - size.height / 2];
  const facing = robot.bearings.map((bearing) => Math.cos(angleOf(bearing) - Math.atan2(down, across)));
  const inside = Math.hypot(across, down) < RINGS.proximity[0] * ringRadius(size);
  return [inside ? "light" : "proximity", facing.indexOf(Math.max(...facing))];
}
