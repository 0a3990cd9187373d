// Memory over time. Each pixel shows the highest level in its stretch, so no peak is lost at any zoom.

/** @type {[level: Level, title: string, colour: string, peak: string][]} */
const SERIES = [
  ["anon_bytes", "anonymous", "anon", "peak_anon"],
  ["shmem_bytes", "shared", "shared", "peak_shmem"],
  ["file_bytes", "file-backed", "file", "peak_file"],
  ["heap_bytes", "heap (requested)", "heap", "peak_heap"],
  ["footprint_bytes", "footprint", "text", "peak_footprint"],
];
/** The first series are stacked areas, and the rest are lines. */
const AREAS = 3;
const [HEAP, FOOTPRINT] = [3, 4];
/** Each area covers the lower part of the one above it. */
const PAINTING_ORDER = [2, 1, 0, HEAP, FOOTPRINT];
const PLOT = { left: 72, top: 22, height: 170, below: 24 };

/** @param {Sample[]} samples @param {Record<string, Card>} cards */
function showTimeline(samples, cards) {
  const [canvas, files] = [byId("timeline", HTMLCanvasElement), byId("timeline-files", HTMLInputElement)];
  const end = Math.max(cards.wall_time.measured.value ?? 0, samples[samples.length - 1].at_ns + 1);
  let [from, to] = [0, end];
  /** @type {[number, number] | null} */
  let dragged = null;
  const width = () => Math.max(1, canvas.clientWidth - PLOT.left - 1);
  /** @param {number} at */
  const xOf = (at) => PLOT.left + ((at - from) / (to - from)) * width();
  /** @param {number} x */
  const timeOf = (x) => from + Math.min(1, Math.max(0, (x - PLOT.left) / width())) * (to - from);
  /** @param {number} index */
  const isShown = (index) =>
    Boolean(cards[SERIES[index][3]].measured.value) && (files.checked || SERIES[index][0] !== "file_bytes");

  /** For each series, its highest point in each pixel. The areas are stacked. */
  function heights() {
    const columns = SERIES.map(() => new Float64Array(width()));
    samples.forEach((sample, at) => {
      const [left, right] = [sample.at_ns, samples[at + 1]?.at_ns ?? end].map((time) => xOf(time) - PLOT.left);
      let stacked = 0;
      SERIES.forEach(([level], index) => {
        if (!isShown(index)) return;
        const height = index < AREAS ? (stacked += sample[level]) : sample[level];
        for (let x = Math.max(0, Math.floor(left)); x < Math.min(right, width()); x++) {
          columns[index][x] = Math.max(columns[index][x], height);
        }
      });
    });
    return columns;
  }

  function draw() {
    const [pen, columns, base] = [prepare(canvas, PLOT.top + PLOT.height + PLOT.below), heights(), PLOT.top + PLOT.height];
    const highest = Math.max(1024, ...columns.map((column) => Math.max(...column)));
    /** @param {number} bytes */
    const yOf = (bytes) => base - (bytes / highest) * PLOT.height;
    pen.textAlign = "right";
    for (let bytes = 0; bytes <= highest; bytes += 2 ** Math.ceil(Math.log2(highest / 5))) {
      pen.fillStyle = colour("rule");
      pen.fillRect(PLOT.left, Math.round(yOf(bytes)), width(), 1);
      pen.fillStyle = colour("faint");
      pen.fillText(format(bytes, "bytes"), PLOT.left - 6, yOf(bytes));
    }
    for (let tick = 0; tick <= 4; tick++) {
      const at = from + ((to - from) * tick) / 4;
      pen.textAlign = tick === 0 ? "left" : tick === 4 ? "right" : "center";
      pen.fillText(format(at, "nanoseconds"), xOf(at), base + 14);
    }
    for (const index of PAINTING_ORDER.filter(isShown)) {
      pen.beginPath();
      columns[index].forEach((bytes, x) => [x, x + 1].forEach((edge) => pen.lineTo(PLOT.left + edge, yOf(bytes))));
      pen.fillStyle = pen.strokeStyle = colour(SERIES[index][2]);
      pen.lineWidth = 1.5;
      if (index < AREAS) {
        [width(), 0].forEach((edge) => pen.lineTo(PLOT.left + edge, base));
        pen.fill();
      } else pen.stroke();
    }
    let labelled = -Infinity;
    for (const [, , shade, metric] of [FOOTPRINT, HEAP].filter(isShown).map((index) => SERIES[index])) {
      const { at_ns: at = -1, value } = cards[metric].measured;
      if (at < from || at > to) continue;
      const [x, y] = [xOf(at), yOf(value ?? 0)];
      pen.fillStyle = colour(shade);
      pen.beginPath();
      pen.arc(x, y, 4, 0, 2 * Math.PI);
      pen.fill();
      pen.textAlign = x > PLOT.left + width() / 2 ? "right" : "left";
      labelled = Math.abs(y - 12 - labelled) < 16 ? y + 16 : y - 12;
      pen.fillText(`${metric} ${cards[metric].text}`, x, labelled);
    }
    pen.fillStyle = "#8884";
    if (dragged) pen.fillRect(dragged[0], PLOT.top, dragged[1] - dragged[0], PLOT.height);
    const keys = SERIES.filter((_, index) => isShown(index));
    part("legend").replaceChildren(...keys.map(([, title, shade]) => make("span", `key ${shade}`, title)));
    const range = [from, to].map((at) => format(at, "nanoseconds")).join(" to ");
    part("timeline-status").textContent = `${range}, up to ${format(highest, "bytes")}.`;
  }

  /** @param {number} start @param {number} length */
  function look(start, length) {
    length = Math.min(end, Math.max(length, end / 2000));
    from = Math.min(Math.max(0, start), end - length);
    to = from + length;
  }
  /** @param {number} shift @param {number} factor Both in lengths of what is shown. */
  const move = (shift, factor) => () => look(from + (to - from) * shift, (to - from) * factor);
  const [reset, closer] = [() => look(0, end), move(0.25, 0.5)];
  onKeys(canvas, { "+": closer, "=": closer, "-": move(-0.5, 2), ArrowLeft: move(-0.2, 1), ArrowRight: move(0.2, 1), Escape: reset }, draw);
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    dragged = [event.offsetX, event.offsetX];
  };
  canvas.onpointermove = (event) => {
    if (dragged) {
      dragged[1] = event.offsetX;
      draw();
    }
    const at = timeOf(event.offsetX);
    const sample = samples.findLast((sample) => sample.at_ns <= at) ?? samples[0];
    const levels = SERIES.filter((_, index) => isShown(index)).map(([level, title]) => `${title}: ${format(sample[level], "bytes")}`);
    tooltip(event, [format(at, "nanoseconds"), ...levels]);
  };
  canvas.onpointerup = () => {
    const [left, right] = (dragged ?? [0, 0]).sort((a, b) => a - b);
    if (right - left > 4) look(timeOf(left), timeOf(right) - timeOf(left));
    dragged = null;
    draw();
  };
  canvas.onpointerleave = (event) => tooltip(event, []);
  part("timeline-reset").onclick = () => {
    reset();
    draw();
  };
  files.onchange = draw;
  part("timeline-section").hidden = false;
  draw();
  redrawOnChange(draw);
}
