// Keeps the page in step with the server, which sends those parts of `state` that have changed (see picture.py).

const STICK = { w: [1, 0], s: [-1, 0], a: [0, 1], d: [0, -1] }; // forward, and to the left
const KEYS = { KeyW: "w", KeyA: "a", KeyS: "s", KeyD: "d", ArrowUp: "w", ArrowLeft: "a", ArrowDown: "s", ArrowRight: "d" };
const SILENCE = 1500; // ms without a picture, after which the page says that it is cut off

const state = {};
const held = new Set(); // keys of STICK
let socket, silence, isDrawDue, placeToName;

function send(what, details = {}) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ do: what, ...details }));
}

function connect() {
  socket = new WebSocket(`ws://${location.host}/socket${location.search}`);
  socket.onmessage = ({ data }) => {
    const news = JSON.parse(data);
    Object.assign(state, news);
    if (document.body.classList.contains("cut-off")) news.doing = state.doing;
    for (const [part, show] of Object.entries(SHOWN)) if (part in news) show(state[part]);
    if (Object.keys(news).length) redraw();
    send("seen");
    clearTimeout(silence);
    silence = setTimeout(() => state.activity === "training" || showCutOff(), SILENCE);
  };
  socket.onclose = () => {
    showCutOff();
    setTimeout(connect, 1000);
  };
}

function showCutOff() {
  document.body.classList.add("cut-off");
  write("doing", "Cut off from the robot");
  tell("A robot that this page drove has stopped. If `khepera ui` was started again, open its new address.", "poor");
}

/** All words go in by this or by `element`, so that names stay text. */
function write(id, words) {
  if (byId(id).textContent !== words) byId(id).textContent = words;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function tell(words, tone = "") {
  byId("said").className = tone;
  byId("said").replaceChildren(words);
  byId("said").scrollTop = 0;
}

const showSaid = () => tell(...(state.said.at(-1)?.slice(1) ?? [""]));

const SHOWN = {
  doing(words) {
    if (document.body.classList.contains("cut-off")) showSaid();
    document.body.classList.remove("cut-off");
    write("doing", words);
  },
  said(lines) {
    showSaid();
    byId("history").replaceChildren(...lines.map(([value, words]) => element("li", { value }, words)));
  },
  mayDrive: (may) => (may ? showSaid() : tell("Another page is driving. This one watches, and can stop the robot.")),
  refusal: ([, words]) => words && tell(words, "poor"),
  battery: (volts) => write("battery", volts ? `battery ${volts.toFixed(1)} V` : ""),
  policy: (name) => write("policy-name", name ? `in ${name}` : ""),
  pace: (times) => (byId("pace").value = times),
  tour: (stops) => write("tour", stops.length > 1 ? `Tour: ${stops.map(([label]) => label).join(" → ")}` : ""),
  files({ path, logs, free, recorded }) {
    write("folder", path);
    [byId("log").value, byId("policy").value] = [free.log, free.policy];
    const box = (value) => element("input", { type: "checkbox", value, checked: recorded.includes(value) });
    byId("logs").replaceChildren(...logs.map((log) => element("label", {}, box(log), ` ${log}`)));
  },
  places(places) {
    byId("places").replaceChildren(...places.map(placeRow));
    focusPlace();
  },
};

function placeRow([name, ...point]) {
  const row = byId("place").content.firstElementChild.cloneNode(true);
  const [input, go, later, remove] = row.children;
  input.value = input.dataset.name = name;
  input.onchange = () => {
    const typed = input.value.trim();
    input.value = name; // until the server has taken the new one
    input.blur();
    if (typed && typed !== name) send("edit", { remove: [name], add: [[typed, point]] });
  };
  go.onclick = () => send("go", { place: name });
  later.onclick = () => send("go", { place: name, later: true });
  remove.onclick = () => send("edit", { remove: [name] });
  return row;
}

/** Offer a place's name for typing over. Without a name, a new place is made at the point first. */
function nameThePlace(name, point) {
  let number = 1;
  while (state.places.some(([taken]) => taken.toLowerCase() === `place ${number}`)) number++;
  placeToName = name ?? `place ${number}`;
  if (name === undefined) send("edit", { add: [[placeToName, point]] });
  focusPlace();
}

function focusPlace() {
  const input = [...byId("places").querySelectorAll("input")].find(({ dataset }) => dataset.name === placeToName);
  if (!input) return;
  placeToName = undefined;
  input.focus();
  input.select();
}

/** The oldest comes first. */
const tickedLogs = () => [...byId("logs").querySelectorAll(":checked")].map(({ value }) => value).reverse();

function redraw() {
  if (!isDrawDue && state.robot) isDrawDue = requestAnimationFrame(draw);
}

function draw() {
  isDrawDue = false;
  showControls();
  map.draw();
  if (state.table) table.draw();
  if (state.readings.proximity.length) drawRings(penFor(byId("rings")), state.robot, state.readings);
}

/** Each control is there, and works, only when it has a use. The next thing to do stands out. */
function showControls() {
  const { activity, mayDrive, tour, located, progress } = state;
  const isExploring = activity === "exploring" || activity === "paused";
  const isBusy = activity === "training" || activity === "disconnected";
  const hasMap = Boolean(state.policy && state.plan);
  const hasLog = tickedLogs().length > 0;
  const tourWaits = tour.length > 0 && activity !== "going";
  const next = hasMap ? "go" : hasLog ? "train" : "explore";
  const shown = {
    next: mayDrive && !state.policy && !isBusy && !isExploring,
    "take-over": !mayDrive,
    reconnect: mayDrive && activity === "disconnected",
    resume: mayDrive && (activity === "paused" || tourWaits),
    finish: mayDrive && (isExploring || tourWaits),
    progress: isExploring || activity === "training",
    legend: hasMap,
    updating: hasMap && hasLog,
    simulation: state.pace !== null,
    "table-card": Boolean(state.table) && byId("show-truth").checked,
  };
  for (const [id, isShown] of Object.entries(shown)) byId(id).hidden = !isShown;
  const idle = Object.entries({
    body: !mayDrive || isBusy,
    "#map-card, #go, #places": !hasMap,
    "#explore, #train, #pad": isExploring,
    "#train .row": !hasLog,
  });
  for (const control of document.querySelectorAll("[data-drives] :is(button, input, select)")) {
    control.disabled = idle.some(([where, isIdle]) => isIdle && control.closest(where));
  }
  for (const form of document.forms) form.querySelector("button").classList.toggle("main", form.id === next);
  byId("next").setAttribute("form", next);
  write("next", hasLog ? "Train" : "Explore");
  write("resume", isExploring || tour.length === 1 ? "Go on" : "Start the tour");
  write("finish", isExploring ? "Finish exploring" : "Forget it");
  write("sure", located.words ?? "");
  if (progress === null) byId("progress").removeAttribute("value");
  else byId("progress").value = progress;
}

function hold(key, isDown) {
  if (held.has(key) === isDown) return;
  held[isDown ? "add" : "delete"](key);
  const [forward, left] = [0, 1].map((axis) => [...held].reduce((sum, one) => sum + STICK[one][axis], 0));
  send("steer", { forward, left });
}

const letGo = () => [...held].forEach((key) => hold(key, false));

function stop() {
  held.clear();
  send("stop");
}

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type]), select");
  const takesArrows = event.target.matches("[type=radio]:focus-visible") && event.key in ARROWS;
  if (event.key === "Escape") stop();
  else if (event.key === " " && !event.target.matches("input, select, button, summary")) stop();
  else if (event.ctrlKey || event.metaKey || event.altKey) return letGo(); // macOS reports no release under Cmd.
  else if (!(event.code in KEYS) || isTyping || takesArrows || byId("pad").firstElementChild.disabled) return;
  else if (!event.repeat) hold(KEYS[event.code], true); // After a stop, a key that is still down moves nothing.
  event.preventDefault();
});
addEventListener("keyup", (event) => event.code in KEYS && hold(KEYS[event.code], false));
for (const kind of ["blur", "visibilitychange", "contextmenu"]) addEventListener(kind, letGo); // No release would be heard.
addEventListener("change", redraw);
addEventListener("pointerup", ({ target }) => {
  if (target.closest(".tools")) setTimeout(() => document.activeElement.blur()); // The arrows go on driving.
});

for (const button of byId("pad").children) {
  button.onpointerdown = () => button.disabled || hold(button.dataset.key, true);
  button.onpointerup = button.onpointerleave = button.onpointercancel = button.onblur = () => hold(button.dataset.key, false);
  button.onkeydown = ({ key, repeat }) => void (key === "Enter" && !repeat && hold(button.dataset.key, true));
  button.onkeyup = ({ key }) => void (key === "Enter" && hold(button.dataset.key, false));
  button.oncontextmenu = (event) => (event.stopPropagation(), false); // A long press is how it is used.
}
for (const button of document.querySelectorAll("[data-sends]")) {
  button.onclick = ({ detail }) => void (detail < 2 && send(button.dataset.sends)); // It may appear under a double click.
}
byId("stop").onpointerdown = byId("stop").onclick = stop; // A second finger makes no click.
byId("pace").onchange = ({ target }) => send("pace", { times: Number(target.value) });

const FORMS = {
  explore: () => ({ log: byId("log").value }),
  train: () => ({ policy: byId("policy").value, logs: tickedLogs(), update: byId("update").checked }),
  go: () => ({ place: byId("goal").value }),
};
addEventListener("submit", (event) => {
  event.preventDefault();
  send(event.target.id, FORMS[event.target.id]());
});
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
connect();
