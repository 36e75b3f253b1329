// The two floors: the robot's own map, and the simulated table. For each, what is drawn and what the tools do.

function drawLine(pen, view, points, style) {
  pen.beginPath();
  points.forEach(([x, y]) => pen.lineTo(view.x(x), view.y(y)));
  Object.assign(pen, { globalAlpha: 1, strokeStyle: colour("blue"), ...style }).stroke();
}

function drawDiscs(pen, view, points, ink, radius, globalAlpha = 1) {
  Object.assign(pen, { globalAlpha, fillStyle: colour(ink) });
  for (const [x, y] of points) {
    disc(pen, view.x(x), view.y(y), radius);
    pen.fill();
  }
}

function drawZone(pen, view, [left, bottom, right, top]) {
  drawShapes(pen, view, { shapes: [["zone", [[left, bottom], [right, bottom], [right, top], [left, top]]]] });
}

function drawMap(pen, view) {
  const { plan, places, zones, located, trail, tour, robot } = state;
  if (plan) drawShapes(pen, view, plan);
  zones.forEach((zone) => drawZone(pen, view, zone));
  drawLine(pen, view, trail, { lineWidth: 1, globalAlpha: 0.55 });
  drawDiscs(pen, view, located.new ?? [], "red", 2.2);
  drawDiscs(pen, view, located.gone ?? [], "green", 2.2);
  drawLine(pen, view, located.path ?? [], { lineWidth: 3 });
  drawBelief(pen, view, (located.belief ?? []).flat());
  if (located.pose) {
    const [x, y, heading] = located.pose;
    if (located.radius) drawDiscs(pen, view, [[x, y]], "purple", (located.radius + robot.radius) * view.scale, 0.15);
    drawRobot(pen, view, robot, [x, y], heading);
  }
  const isInView = ([, x, y]) => view.x(x) > 0 && view.x(x) < pen.width; // A label is always moved on to the canvas.
  drawLandmarks(pen, view, { lamps: plan?.lamps ?? [], places: places.filter(isInView) });
  tour.forEach(([, ...point], index) => {
    drawDiscs(pen, view, [point], "blue", 7);
    Object.assign(pen, { fillStyle: "white" }).fillText(index + 1, view.x(point[0]), view.y(point[1]) + 0.5);
  });
}

const rounded = (point) => point.map(Math.round);
const placeAt = (point) => state.places.find(([, ...place]) => map.isNear(place, point))?.[0];
const bearing = (from, to) => Math.atan2(to[1] - from[1], to[0] - from[0]);

function goalAt(point) {
  const isLamp = state.plan.lamps.some((lamp) => map.isNear(lamp, point));
  return placeAt(point) ?? (isLamp ? "lamp" : coordinates(point));
}

const map = new Floor("map", {
  extent: () => state.plan?.shapes[0][1] ?? [[-300, -200], [300, 200], ...state.trail],
  draw: drawMap,
  tools: {
    go: { click: (point) => send("go", { place: goalAt(point) }) },
    tour: { click: (point) => send("go", { place: goalAt(point), later: true }) },
    place: {
      click: (point) => nameThePlace(placeAt(point), rounded(point)),
      grab(point) {
        const name = placeAt(point);
        if (name === undefined) return;
        return {
          preview: (pen, view, to) => drawLandmarks(pen, view, { lamps: [], places: [[name, ...to]] }),
          drop: (to) => send("edit", { remove: [name], add: [[name, rounded(to)]] }),
        };
      },
    },
    zone: {
      click([x, y]) {
        const isInZone = state.zones.some(([left, bottom, right, top]) => left < x && x < right && bottom < y && y < top);
        if (isInZone) send("edit", { allow: [[x, y]] });
      },
      grab: (from) => ({
        preview: (pen, view, to) => drawZone(pen, view, [...from, ...to]),
        drop: (to) => send("edit", { keep_out: [rounded([...from, ...to])] }),
      }),
    },
    locate: {
      click: () => tell("Keep pressing, and drag the way that the robot faces.", "poor"),
      grab: (at) => ({
        preview(pen, view, to) {
          drawLine(pen, view, [at, to]);
          drawRobot(pen, view, state.robot, at, bearing(at, to));
        },
        drop: (to) => send("locate", { at, degrees: (bearing(at, to) * 180) / Math.PI }),
      }),
    },
  },
});

function drawTable(pen, view) {
  const [x, y, heading] = state.truth.pose;
  drawShapes(pen, view, state.table);
  for (const post of state.truth.wanderers) drawDiscs(pen, view, [post], "grey", post[2] * view.scale);
  drawRobot(pen, view, state.robot, [x, y], heading);
  drawLandmarks(pen, view, state.table);
}

/** The topmost thing at a point of the table: its name, its middle, and how to draw it elsewhere. */
function thingAt(point) {
  const [{ pose }, { shapes, names, lamps }, { robot }] = [state.truth, state.table, state];
  if (table.isNear(pose, point, Math.max(robot.radius * table.view.scale, 14))) {
    return { name: "robot", middle: pose, draw: (pen, view, to) => drawRobot(pen, view, robot, to, pose[2]) };
  }
  if (lamps.length === 1 && table.isNear(lamps[0], point)) {
    return { name: "lamp", middle: lamps[0], draw: (pen, view, to) => drawLandmarks(pen, view, { lamps: [to], places: [] }) };
  }
  const probe = Object.assign(new OffscreenCanvas(1, 1).getContext("2d"), { lineWidth: 14 / table.view.scale });
  const index = shapes.findLastIndex(([, corners], index) => {
    const outline = new Path2D(`M${corners.join(" ")}z`);
    return names[index] && (probe.isPointInPath(outline, ...point) || probe.isPointInStroke(outline, ...point));
  });
  if (index < 0) return;
  const [kind, corners] = shapes[index];
  const middle = [0, 1].map((axis) => corners.reduce((sum, corner) => sum + corner[axis], 0) / corners.length);
  const draw = (pen, view, to) => {
    drawShapes(pen, view, { shapes: [[kind, corners.map((corner) => carried(corner, middle, to))]] });
  };
  return { name: names[index], middle, draw };
}

const carried = (point, from, to) => [0, 1].map((axis) => point[axis] + to[axis] - from[axis]);

const table = new Floor("table", {
  extent: () => state.table.shapes[0][1],
  draw: drawTable,
  tools: {
    move: {
      grab(from) {
        const thing = thingAt(from);
        if (!thing) return;
        return {
          preview: (pen, view, to) => thing.draw(pen, view, carried(thing.middle, from, to)),
          drop: (to) => send("arrange", { action: "move", thing: thing.name, at: carried(thing.middle, from, to) }),
        };
      },
    },
    door: { click: (at) => send("arrange", { action: "door", at }) },
    block: { click: (at) => send("arrange", { action: "block", at }) },
    remove: {
      click(at) {
        const name = thingAt(at)?.name;
        if (name && name !== "robot" && name !== "lamp") send("arrange", { action: "remove", thing: name, at });
      },
    },
  },
});
