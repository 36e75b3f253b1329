"use strict";

function unpack({ low, scale, width, data }) {
  const codes = new Uint16Array(Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0)).buffer);
  return (row) => Array.from(codes.subarray(row * width, (row + 1) * width), (code) => low + scale * code);
}

function drawRings(pen, data, proximity, light) {
  const glow = light.map((value) => 1 - (data.lightFalls ? value : data.fullScale - value) / data.darkest);
  const rings = [
    [proximity.map((value) => value / data.fullScale), 80, 105, "27, 108, 168"],
    [glow, 45, 75, "214, 120, 16"],
  ];
  pen.strokeStyle = "#999";
  for (const [levels, inner, outer, colour] of rings) {
    levels.forEach((level, sensor) => {
      const angle = -Math.PI / 2 - (data.bearings[sensor] * Math.PI) / 180;
      pen.beginPath();
      pen.arc(110, 110, outer, angle - 0.16, angle + 0.16);
      pen.arc(110, 110, inner, angle + 0.16, angle - 0.16, true);
      pen.closePath();
      pen.fillStyle = `rgba(${colour}, ${Math.sqrt(Math.max(level, 0))})`;
      pen.fill();
      pen.stroke();
    });
  }
  pen.fillStyle = "#555";
  pen.fill(new Path2D("M110 92 l10 28 h-20 z"));
}

function drawPath(pen, columns, row, first) {
  const [x, y] = columns.position(row);
  const zoom = 0.3; // pixels for a millimetre
  pen.beginPath();
  for (let earlier = Math.max(first, row - 200); earlier <= row; earlier++) {
    const [thenX, thenY] = columns.position(earlier);
    pen.lineTo(110 + zoom * (thenX - x), 110 - zoom * (thenY - y));
  }
  pen.strokeStyle = "#1b6ca8";
  pen.stroke();
  const [heading] = columns.heading(row);
  pen.beginPath();
  pen.moveTo(110, 110);
  pen.arc(110, 110, 9, -heading, 2 * Math.PI - heading);
  pen.strokeStyle = "#222";
  pen.stroke();
}

function drawMap(pen, [rows, cols], winner) {
  const cell = 220 / Math.max(rows, cols);
  for (let unit = 0; unit < rows * cols; unit++) {
    pen.fillStyle = unit === winner ? "#c0392b" : "#e4e8ec";
    pen.fillRect((unit % cols) * cell + 1, Math.floor(unit / cols) * cell + 1, cell - 2, cell - 2);
  }
}

function start(player) {
  const data = JSON.parse(player.querySelector("script").textContent);
  const columns = Object.fromEntries(Object.entries(data.columns).map(([name, packed]) => [name, unpack(packed)]));
  const part = (name) => player.querySelector(`[data-part="${name}"]`);
  const pen = (name) => {
    const context = part(name).getContext("2d");
    context.clearRect(0, 0, 220, 220);
    return context;
  };
  const slider = part("slider");

  function show() {
    const row = slider.valueAsNumber;
    const [first, firstStep] = data.stretches.findLast(([start]) => start <= row);
    const [mark, gap, override] = columns.events(row);
    const notes = [mark > 0 && "rewarded", mark < 0 && "punished", gap && "after a gap", override && "safety rule"];
    part("step").textContent = firstStep + row - first;
    part("notes").textContent = notes.filter(Boolean).join(", ");
    for (const name of ["proximity", "light", "speeds"]) {
      part(name).textContent = columns[name](row).map(Math.round).join(" ");
    }
    drawRings(pen("rings"), data, columns.proximity(row), columns.light(row));
    drawPath(pen("path"), columns, row, first);
    data.maps.forEach(({ shape }, map) => {
      const winner = columns.winners(row)[map];
      drawMap(pen(`map${map}`), shape, winner);
      part(`unit${map}`).textContent = `(${Math.floor(winner / shape[1])}, ${winner % shape[1]})`;
    });
    if (!columns.q) return;
    const values = columns.q(row);
    const [lowest, highest] = [Math.min(...values), Math.max(...values)];
    [...part("q").rows].forEach((line, action) => {
      line.className = action === columns.best(row)[0] ? "best" : "";
      line.cells[1].textContent = values[action].toFixed(2);
      line.querySelector("meter").value = (values[action] - lowest) / (highest - lowest || 1);
    });
  }

  let timer = null;
  function toggle() {
    timer = timer ? clearInterval(timer) : setInterval(advance, data.period * 1000);
    part("play").textContent = timer ? "Pause" : "Play";
  }
  function advance() {
    if (slider.value === slider.max) return toggle();
    slider.stepUp();
    show();
  }
  slider.addEventListener("input", show);
  part("play").addEventListener("click", toggle);
  show();
}

document.querySelectorAll(".player").forEach(start);
