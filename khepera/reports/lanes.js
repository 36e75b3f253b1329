// The lanes of the timeline. Each draws the rows from `first` up to `end`.

const GUTTER = 30; // pixels at the left of a lane, for its scale

/** Call `draw(from, to, x, width)` for the rows that each screen pixel holds, or for each row if it is wider. */
function eachBin(pen, { first, end }, draw) {
  const pixels = Math.floor((pen.width - GUTTER) * devicePixelRatio);
  const bins = Math.min(end - first, pixels);
  const row = (bin) => first + Math.floor(((end - first) * bin) / bins);
  const x = (bin) => GUTTER + Math.round((pixels * bin) / bins) / devicePixelRatio;
  for (let bin = 0; bin < bins; bin++) draw(row(bin), row(bin + 1), x(bin), x(bin + 1) - x(bin));
}

/** The least, the greatest and the mean, leaving out NaN. */
function summary(values, from, to) {
  let [low, high, sum, count] = [Infinity, -Infinity, 0, 0];
  for (let row = from; row < to; row++) {
    const value = values[row];
    if (value < low) low = value;
    if (value > high) high = value;
    if (value === value) {
      sum += value;
      count++;
    }
  }
  return [low, high, sum / count];
}

function ground(pen) {
  pen.save();
  pen.fillStyle = colour("page");
  pen.fillRect(GUTTER, 0, pen.width - GUTTER, pen.height);
  pen.restore();
}

function drawSensors(pen, log, range, sense, ink) {
  const sensors = log[sense];
  const height = pen.height / sensors.length;
  ground(pen);
  pen.textAlign = "right";
  sensors.forEach((_, sensor) => (height >= 10 || sensor % 2 === 0) && pen.fillText(sensor, GUTTER - 5, (sensor + 0.55) * height));
  pen.fillStyle = colour(ink);
  sensors.forEach((readings, sensor) =>
    eachBin(pen, range, (from, to, x, width) => {
      pen.globalAlpha = strength(log, sense, sensor, summary(readings, from, to)[2]);
      if (pen.globalAlpha) pen.fillRect(x, sensor * height, width, height - 0.5);
    }),
  );
}

/** Each series as a line through its means, over a band from its least to its greatest. */
function drawLines(pen, range, series, inks, low, high, unit = 1) {
  if (!(low <= high)) return ground(pen);
  const y = (value) => 5 + ((pen.height - 10) * (high - value)) / (high - low || 1);
  ground(pen);
  pen.textAlign = "right";
  for (const value of new Set([low, high])) {
    const shown = value * unit;
    pen.fillText(Math.abs(shown) >= 1e4 ? shown.toExponential(0) : shown.toFixed(Math.abs(shown) < 10 ? 1 : 0).replace("-0.0", "0.0"), GUTTER - 4, y(value));
  }
  pen.fillStyle = colour("rule");
  if (low < 0 && high > 0) pen.fillRect(GUTTER, y(0), pen.width, 1);
  series.forEach((values, index) => {
    const line = new Path2D();
    let joined = false;
    pen.fillStyle = pen.strokeStyle = colour(inks[index]);
    pen.globalAlpha = 0.14;
    eachBin(pen, range, (from, to, x, width) => {
      const [least, greatest, mean] = summary(values, from, to);
      if (least <= greatest) {
        pen.fillRect(x, y(greatest), width, y(least) - y(greatest));
        line[joined ? "lineTo" : "moveTo"](x, y(mean));
        line.lineTo(x + width, y(mean));
      }
      joined = least <= greatest;
    });
    pen.globalAlpha = 0.85;
    pen.stroke(line);
  });
}

const drawSeries = (pen, range, series, ink) => drawLines(pen, range, series, [ink], ...summary(series[0], range.first, range.end).slice(0, 2));

const LANES = {
  proximity: (pen, log, range) => drawSensors(pen, log, range, "proximity", "blue"),
  light: (pen, log, range) => drawSensors(pen, log, range, "light", "orange"),
  speeds: (pen, log, range) => drawLines(pen, range, log.speeds, ["blue", "red"], -log.topSpeed, log.topSpeed, log.mmPerSecond),
  reward: (pen, log, range) => drawSeries(pen, range, log.reward, "green"),
  interval: (pen, log, range) => drawSeries(pen, range, log.interval, "grey"),

  events(pen, log, range) {
    const bit = 1 << log.kinds.indexOf(pen.canvas.dataset.kind);
    const [events] = log.events;
    ground(pen);
    pen.fillStyle = colour("key", pen.canvas.parentNode.previousElementSibling);
    const bins = [];
    eachBin(pen, range, (from, to, x, width) => {
      let count = 0;
      for (let row = from; row < to; row++) if (events[row] & bit) count++;
      if (count) bins.push({ count, x, width });
    });
    const most = Math.max(...bins.map(({ count }) => count));
    for (const { count, x, width } of bins) {
      const height = (pen.height - 2) * (0.35 + (0.65 * count) / most); // Where they crowd, it shows how closely.
      pen.fillRect(Math.min(x, pen.width - 2), pen.height - height, Math.max(width, 2), height);
    }
  },

  axis(pen, log, { first, end }) {
    const rows = ticks(log.step(first), log.step(end - 1), (pen.width - GUTTER) / 75).map((step) => log.rowOf(step));
    let free = 0; // Where lines were removed, two round numbers may fall close together.
    for (const row of rows.filter((row) => first <= row && row < end)) {
      const x = GUTTER + ((pen.width - GUTTER) * (row - first + 0.5)) / (end - first);
      const half = pen.measureText(grouped(log.step(row))).width / 2;
      if (x - half < free) continue;
      pen.fillRect(x - 0.5, 0, 1, 4);
      pen.fillText(grouped(log.step(row)), Math.min(x, pen.width - half), 12);
      free = x + half + 8;
    }
  },
};
