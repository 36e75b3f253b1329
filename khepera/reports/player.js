// One cursor for each log, and all that follows it or moves it.

const FIRST_WINDOW = 1200; // steps that the traces show at first: two minutes, at about a pixel each
const NARROWEST_WINDOW = 20;
const SEEN = 0.5; // the strength at which a sensor counts as seeing something

function fromBase64(data) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(data);
  const text = atob(data);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

function addPlane(codes, plane, weight) {
  for (let index = 0; index < codes.length; index++) codes[index] += weight * plane[index];
}

function rescale(codes, low, scale, nan) {
  for (let index = 0; index < codes.length; index++) codes[index] = codes[index] === nan ? NaN : low + scale * codes[index];
}

/** An array of values for each column of a table that `player.packed` wrote. */
async function unpack({ low, scale, width, bytes, nan, data }) {
  const inflated = new Response(fromBase64(data)).body.pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(inflated).arrayBuffer());
  const count = planes.length / bytes;
  const isPlain = !low && nan < 0 && bytes <= 2; // as readings are, which make up most of the data
  const values = new (isPlain ? Uint16Array : nan < 0 ? Float64Array : Float32Array)(planes.subarray(0, count));
  for (let plane = 1; plane < bytes; plane++) addPlane(values, planes.subarray(plane * count), 256 ** plane);
  if (!isPlain) rescale(values, low, scale, nan);
  const rows = count / width;
  return Array.from({ length: width }, (_, column) => values.subarray(column * rows, (column + 1) * rows));
}

async function readLog(json) {
  const { columns, ...log } = JSON.parse(json);
  await Promise.all(Object.entries(columns).map(async ([name, packed]) => (log[name] = await unpack(packed))));
  return Object.assign(log, {
    /** Empty where the log has no such column, or it stops short of this row. */
    at: (name, row) => (row < log[name]?.[0].length ? log[name].map((values) => values[row]) : []),
    step: (row) => row + log.skipped[0][row],
    rowOf(step) {
      let [low, high] = [0, log.length - 1];
      while (low < high) {
        const middle = (low + high) >> 1;
        [low, high] = log.step(middle) < step ? [middle + 1, high] : [low, middle];
      }
      return low;
    },
  });
}

class Player {
  row = 0;
  playing = null; // the animation frame that is due

  constructor(root, log) {
    Object.assign(this, { root, log, whole: { first: 0, end: log.length } });
    this.window = { first: 0, end: log.length > 2 * FIRST_WINDOW ? FIRST_WINDOW : log.length };
    root.style.setProperty("--gutter", `${GUTTER}px`);
    this.listen();
    this.draw();
    let width = root.clientWidth;
    new ResizeObserver(() => width !== (width = root.clientWidth) && this.draw()).observe(root);
    root.dataset.ready = "";
  }

  part(name) {
    return this.root.querySelector(`[data-part="${name}"]`);
  }

  listen() {
    const { log, root } = this;
    const on = (selector, handle) => root.querySelectorAll(selector).forEach((one, index) => one.addEventListener("click", (event) => handle(one, index, event)));
    on("[data-do]", (button) => this[button.dataset.do]());
    on("button[data-kind]", (button) => this.seek((row) => this.begins(row) & (1 << log.kinds.indexOf(button.dataset.kind)), "has this event"));
    on(".choices button", (button, choice) => this.seekTurn((row) => log.best[0][row] === choice && Number.isFinite(log.values[choice][row]), `has ${button.firstChild.textContent} as its best choice`));
    on(".sensed canvas", (canvas, _, { offsetX, offsetY }) => {
      const [nearest, sensor] = sensorAt(log, canvas, offsetX, offsetY);
      const sense = log[nearest] ? nearest : "proximity";
      this.seekTurn((row) => strength(log, sense, sensor, log[sense][sensor][row]) > SEEN, `has a strong reading of ${sense} sensor ${sensor}`);
    });
    on(".units canvas", (canvas, map, { offsetX, offsetY }) => {
      const [rows, cols] = log.maps[map];
      const unit = Math.floor((rows * offsetY) / canvas.clientHeight) * cols + Math.floor((cols * offsetX) / canvas.clientWidth);
      this.seekTurn((row) => log.units[map][row] === unit, "has this unit as its winner");
    });
    this.part("slider").addEventListener("input", ({ target }) => this.moveTo(target.valueAsNumber));
    this.part("step").addEventListener("change", ({ target }) => this.moveTo(target.value ? log.rowOf(target.valueAsNumber) : this.row));
    this.part("step").addEventListener("focus", () => this.playing && this.toggle()); // Playing would write over it.
    this.part("step").addEventListener("keydown", ({ key, target }) => key === "Enter" && target.blur());
    for (const kind of ["pointerdown", "focusin"]) root.addEventListener(kind, () => (touched = { player: this, scrollY }));
    showPointer(this.part("robot"), this.part("pointer"), ({ offsetX, offsetY }) => this.view.pointAt(offsetX, offsetY));
    onPoint(this.part("robot"), (x, y) => this.moveTo(rowNear(log, this.view, this.window, this.row, x, y)));
    for (const canvas of root.querySelectorAll("[data-lane]")) onPoint(canvas, (x) => this.moveTo(this.rowAt(canvas, x)));
    this.part("traces").addEventListener("wheel", (event) => {
      if (!event.ctrlKey) return; // Browsers report a pinch like this too.
      event.preventDefault();
      this.zoom(Math.exp(clamp(event.deltaY, -50, 50) / 100));
    });
  }

  /** The row under a point of a lane. An event that is within a few pixels draws the cursor to itself. */
  rowAt(canvas, x) {
    const { first, end } = this.part("overview").contains(canvas) ? this.whole : this.window;
    const perPixel = (end - first) / (canvas.clientWidth - GUTTER);
    const row = clamp(first + Math.floor((x - GUTTER) * perPixel), first, end - 1);
    for (let offset = 0; canvas.dataset.kind && offset <= 6 * perPixel; offset++) {
      const bit = 1 << this.log.kinds.indexOf(canvas.dataset.kind);
      for (const near of [row - offset, row + offset]) if (this.log.events[0][near] & bit) return near;
    }
    return row;
  }

  /** A bit for each kind of event that begins at this row. */
  begins(row) {
    const [events] = this.log.events;
    return events[row] & ~events[row - 1];
  }

  /** Go to the next row that passes the test, round the end if need be. `words` say what such a step does. */
  seek(test, words, direction = 1) {
    const { length } = this.log;
    for (let offset = 1; offset < length; offset++) {
      const row = (this.row + direction * offset + length) % length;
      if (test(row)) return this.moveTo(row);
    }
    this.part("notice").textContent = `No ${test(this.row) ? "other " : ""}part of this log ${words}.`;
  }

  seekTurn(holds, words) {
    this.seek((row) => holds(row) && !holds(row - 1), words);
  }

  nextEvent = () => this.seek((row) => this.begins(row), "has an event");
  previousEvent = () => this.seek((row) => this.begins(row), "has an event", -1);
  forward = (steps = 1) => this.moveTo(this.row + steps);
  back = (steps = 1) => this.moveTo(this.row - steps);
  zoomIn = () => this.zoom(0.5);
  zoomOut = () => this.zoom(2);
  zoomAll = () => this.zoom(Infinity);

  zoom(factor) {
    const { first, end } = this.window;
    this.frame(Math.max(Math.round((end - first) * factor), NARROWEST_WINDOW), 0.5);
    this.show();
  }

  /** Have the traces show so many rows, with the cursor this far across. */
  frame(rows, across) {
    const size = Math.min(rows, this.log.length);
    const first = clamp(Math.round(this.row - across * size), 0, this.log.length - size);
    this.window = { first, end: first + size };
    this.drawWindow();
  }

  moveTo(row) {
    const { first, end } = this.window;
    this.row = clamp(row, 0, this.log.length - 1);
    if (this.row < first || this.row >= end) this.frame(end - first, this.row === end ? 0.1 : 0.5);
    this.show();
  }

  toggle() {
    this.part("play").textContent = this.playing ? "Play" : "Pause";
    if (this.playing) return (this.playing = cancelAnimationFrame(this.playing));
    if (this.row === this.log.length - 1) this.moveTo(0);
    let [last, owed] = [performance.now(), 0];
    const advance = () => {
      const seconds = Math.min(-(last - (last = performance.now())) / 1000, 0.5); // A hidden tab does not run on.
      owed += (seconds * this.part("pace").value) / this.log.period;
      if (owed >= 1) this.forward(Math.floor(owed));
      owed %= 1;
      this.playing = requestAnimationFrame(advance);
      if (this.row === this.log.length - 1) this.toggle();
    };
    this.playing = requestAnimationFrame(advance);
  }

  draw() {
    this.drawLanes("overview", this.whole);
    this.drawWindow();
    this.show();
  }

  drawLanes(name, range) {
    for (const canvas of this.part(name).querySelectorAll("canvas")) LANES[canvas.dataset.lane](penFor(canvas), this.log, range);
  }

  drawWindow() {
    const { log, window: { first, end } } = this;
    const { style } = this.part("overview");
    style.setProperty("--from", first / log.length);
    style.setProperty("--shown", end - first < log.length ? (end - first) / log.length : 0);
    this.part("window").textContent = `The traces and the path show steps ${grouped(log.step(first))} to ${grouped(log.step(end - 1))}.`;
    this.drawLanes("traces", this.window);
    this.view = drawFloor(penFor(this.part("floor")), log, this.window);
  }

  show() {
    const { log, row } = this;
    const say = (name, words) => this.part(name) && (this.part(name).textContent = words);
    const number = (name, digits) => log.at(name, row).filter(Number.isFinite)[0]?.toFixed(digits) ?? "–";
    for (const [name, { first, end }] of [["overview", this.whole], ["traces", this.window]]) {
      this.part(name).style.setProperty("--cursor", (row - first + 0.5) / (end - first));
    }
    this.part("slider").value = row;
    this.part("step").value = log.step(row);
    const tenths = Math.round(10 * log.step(row) * log.period);
    say("clock", `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`);
    say("notice", "");
    const [point, degrees] = [log.at("position", row), Math.round((log.heading[0][row] * 180) / Math.PI)];
    say("pose", Number.isNaN(point[0]) ? "an unknown place" : `${coordinates(point)}, heading ${degrees || 0}°`);
    say("move", log.moves[log.move[0][row]]);
    say("speeds", `(${log.at("speeds", row).join(", ")})`);
    say("wheels", `${log.at("speeds", row).map((speed) => Math.round(speed * log.mmPerSecond)).join(" and ")} mm/s`);
    say("reward", number("reward", 2));
    say("interval", number("interval", 1));
    say("sure", ["still searching", "sure"][log.at("sure", row)] ?? "not followed this far");
    [...this.part("readings").tBodies[0].rows].forEach(({ cells }, sensor) => {
      cells[1].textContent = log.proximity[sensor][row];
      if (log.light) cells[2].textContent = log.light[sensor][row];
    });
    this.showEvents();
    this.showChoices();
    const readings = { proximity: log.at("proximity", row), light: log.at("light", row) };
    drawRings(penFor(this.part("rings")), log, readings, { orange: log.at("lampward", row)[0], purple: log.at("bearing", row)[0] });
    drawStep(penFor(this.part("robot")), log, this.view, row);
    log.at("units", row).forEach((unit, map) => {
      drawUnits(penFor(this.part(`map${map}`)), log.maps[map], unit);
      say(`unit${map}`, `(${Math.floor(unit / log.maps[map][1])}, ${unit % log.maps[map][1]})`);
    });
  }

  showEvents() {
    const { log, row } = this;
    const labels = log.kinds.filter((_, bit) => log.events[0][row] & (1 << bit)).map((kind) => {
      const name = this.root.querySelector(`button[data-kind="${kind}"]`).firstChild.data.trim();
      const reason = log.reasons[kind]?.findLast(([since]) => since <= row);
      return Object.assign(document.createElement("span"), { className: `key ${kind}`, textContent: reason ? `${name}: ${reason[1]}` : name });
    });
    this.part("happened").replaceChildren(...labels);
  }

  showChoices() {
    const values = this.log.at("values", this.row);
    const [low, high] = summary(values, 0, values.length);
    this.root.querySelectorAll(".choices button").forEach((button, choice) => {
      const known = Number.isFinite(values[choice]);
      button.classList.toggle("best", known && choice === this.log.best[0][this.row]);
      button.children[1].style.width = known ? `${4 + (96 * (values[choice] - low)) / (high - low || 1)}%` : 0;
      button.children[2].textContent = known ? values[choice].toFixed(2) : values.some(Number.isFinite) ? "untried" : "–";
    });
  }
}

/** Write into `output` the point that `pointAt(event)` gives. The last one clicked stays once the pointer has left. */
function showPointer(element, output, pointAt) {
  let kept = output.textContent;
  element.addEventListener("pointermove", (event) => (output.textContent = coordinates(pointAt(event))));
  element.addEventListener("click", (event) => (output.textContent = kept = coordinates(pointAt(event))));
  element.addEventListener("pointerleave", () => (output.textContent = kept));
}

// In a figure of a floor plan, the name of the axes' background holds their limits.
for (const area of document.querySelectorAll("[id^=plan_]")) {
  const [left, right, bottom, top] = area.id.split("_").slice(1).map(Number);
  showPointer(area.ownerSVGElement, area.closest("figure").querySelector("output"), ({ clientX, clientY }) => {
    const box = area.getBoundingClientRect();
    return [left + ((right - left) * (clientX - box.left)) / box.width, top + ((bottom - top) * (clientY - box.top)) / box.height];
  });
}

const players = [];
let touched = null; // the player that was last used, and how far the page was scrolled then
let isTabbing = false; // A control that Tab has reached keeps its own keys. One that was clicked does not.

/** The one that was last used, until the page is scrolled away. Otherwise the one that fills most of the screen. */
function playerInUse() {
  if (touched && Math.abs(scrollY - touched.scrollY) < innerHeight / 2) return touched.player;
  const onScreen = ({ root }) => {
    const { top, bottom } = root.getBoundingClientRect();
    return Math.min(bottom, innerHeight) - Math.max(top, 0);
  };
  return players.filter((one) => onScreen(one) > 0).sort((one, other) => onScreen(other) - onScreen(one))[0];
}

function onKey(event) {
  const player = playerInUse();
  isTabbing ||= event.key === "Tab";
  const steps = event.shiftKey ? 10 : 1;
  const action = {
    " ": () => player.toggle(),
    ArrowLeft: () => player.back(steps),
    ArrowRight: () => player.forward(steps),
    p: () => player.previousEvent(),
    n: () => player.nextEvent(),
    "+": () => player.zoomIn(),
    "-": () => player.zoomOut(),
  }[event.key];
  const isOn = (controls) => event.target.matches?.(controls);
  const isTheirs = event.key === " " ? isTabbing && isOn("button, select, summary") : isOn("[type=number]") || (isTabbing && isOn("select"));
  if (!player || !action || isTheirs || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (!isTabbing || isOn("[type=number]")) event.target.blur?.(); // Firefox would still press a button, as Space comes up.
  action();
}

const drawAll = () => players.forEach((player) => player.draw());
function setPaper(printing) {
  document.documentElement.classList.toggle("paper", printing);
  document.querySelectorAll("details").forEach((details) => (details.open = printing));
  drawAll();
}
addEventListener("keydown", onKey);
addEventListener("pointerdown", () => (isTabbing = false));
addEventListener("hashchange", () => document.querySelector("summary:target")?.parentNode.setAttribute("open", ""));
addEventListener("pageshow", () => players.forEach((player) => player.show()));
addEventListener("beforeprint", () => setPaper(true));
addEventListener("afterprint", () => setPaper(false));
for (const query of ["(prefers-color-scheme: dark)", "print"]) matchMedia(query).addEventListener("change", drawAll);
(async () => {
  for (const root of document.querySelectorAll(".player")) {
    players.push(new Player(root, await readLog(root.querySelector("script").textContent)));
  }
})();
