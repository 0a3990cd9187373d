// Drawing the timeline. Each pixel shows the highest level in its time, so no peak is lost at any zoom.

/** In pixels. */
const PLOT = { top: 4, height: 150, axis: 20, lane: 17 };
const MOST_LANES = 8;

class Plot {
  /** @param {PageReport} report @param {Run} run */
  constructor(report, run) {
    this.report = report;
    this.run = run;
    this.canvas = byId("timeline", HTMLCanvasElement);
    this.times = run.timeline.map((sample) => sample.at_ns);
    this.from = 0;
    this.to = report.end;
    /** When each lane is free again. @type {number[]} */
    const free = [];
    this.lanes = run.phases.starts.map((start, index) => {
      const found = free.findIndex((end) => end <= start);
      const lane = Math.min(found < 0 ? free.length : found, MOST_LANES - 1);
      free[lane] = run.phases.ends[index] ?? report.end;
      return lane;
    });
    this.height = PLOT.top + PLOT.height + PLOT.axis + free.length * PLOT.lane;
    this.width = 1;
  }

  /** @param {number} at */
  xOf(at) {
    return ((at - this.from) / (this.to - this.from)) * this.width;
  }

  /** @param {number} x */
  timeOf(x) {
    return this.from + Math.min(1, Math.max(0, x / this.width)) * (this.to - this.from);
  }

  /** The highest of a level in one pixel. @param {Level} level @param {number} x */
  levelAt(level, x) {
    let [index, most] = [indexAt(this.times, this.timeOf(x)), 0];
    do most = Math.max(most, this.run.timeline[index][level]);
    while (this.times[++index] < this.timeOf(x + 1));
    return most;
  }

  /** Null once the heap probes are gone. @param {number} x */
  heapAt(x) {
    return this.timeOf(x) < (this.run.heap_until ?? Infinity) ? this.levelAt("heap_bytes", x) : null;
  }

  /** How that pixel is divided, in bytes. @param {Layers} layers @param {number} x */
  sharesAt({ starts, shares, level }, x) {
    const total = (/** @type {number} */ index) => shares[index].reduce((sum, bytes) => sum + bytes, 0);
    let highest = indexAt(starts, this.timeOf(x));
    for (let index = highest + 1; starts[index] < this.timeOf(x + 1); index++) if (total(index) > total(highest)) highest = index;
    const scale = this.levelAt(level, x) / (total(highest) || 1);
    return shares[highest].map((bytes) => bytes * scale);
  }

  /** The phase whose band is at this point, or -1. @param {number} x @param {number} y */
  phaseAt(x, y) {
    const [lane, { starts, ends }] = [Math.floor((y - PLOT.top - PLOT.height - PLOT.axis) / PLOT.lane), this.run.phases];
    const [from, to] = [this.timeOf(x - 1), this.timeOf(x + 1)];
    return lane < 0 ? -1 : this.lanes.findLastIndex((own, index) => own === lane && starts[index] <= to && (ends[index] ?? Infinity) >= from);
  }

  /** @param {Layers} layers @param {boolean} hasHeap @param {Selected} selected @param {number[] | null} dragged In pixels. */
  draw(layers, hasHeap, selected, dragged) {
    const [pen, base] = [prepare(this.canvas, this.height), PLOT.top + PLOT.height];
    this.width = Math.max(1, this.canvas.clientWidth);
    const columns = Array.from({ length: this.width }, (_, x) => this.sharesAt(layers, x));
    columns.forEach((column) => column.forEach((_, layer) => (column[layer] += column[layer - 1] ?? 0)));
    const heap = hasHeap ? columns.flatMap((_, x) => this.heapAt(x) ?? []) : [];
    const need = Math.max(1024, ...columns.map((column) => column.at(-1) ?? 0));
    // A heap that is mostly untouched would flatten what the job needs, so its line may leave the plot.
    const top = Math.min(Math.max(need, ...heap), need * 1.5);
    const yOf = (/** @type {number} */ bytes) => base - (Math.min(bytes, top) / top) * PLOT.height;
    const trace = (/** @type {number[]} */ levels) => {
      pen.beginPath();
      levels.forEach((bytes, x) => [x, x + 1].forEach((edge) => pen.lineTo(edge, yOf(bytes))));
    };
    for (let layer = layers.names.length - 1; layer >= 0; layer--) {
      trace(columns.map((column) => column[layer]));
      [this.width, 0].forEach((edge) => pen.lineTo(edge, base));
      pen.fillStyle = colour(layers.colours[layer]);
      pen.fill();
    }
    trace(heap);
    pen.strokeStyle = colour("heap");
    pen.stroke();
    this.drawAxes(pen, top, yOf);
    this.drawPhases(pen);
    this.drawSelection(pen, selected, dragged);
  }

  /** @param {CanvasRenderingContext2D} pen @param {number} top @param {(bytes: number) => number} yOf */
  drawAxes(pen, top, yOf) {
    const [base, faint, panel, step] = [yOf(0), colour("faint"), colour("panel"), 2 ** Math.ceil(Math.log2(top / 4))];
    for (let bytes = step; bytes <= top; bytes += step) {
      const [y, text] = [Math.round(yOf(bytes)), format(bytes, "bytes").replace(".0 ", " ")];
      pen.fillStyle = "#8883";
      pen.fillRect(0, y, this.width, 1);
      pen.fillStyle = `color-mix(in srgb, ${panel} 70%, transparent)`;
      pen.fillRect(0, y + 1, pen.measureText(text).width + 6, 14);
      pen.fillStyle = faint;
      pen.fillText(text, 3, y + 9);
    }
    const least = ((this.to - this.from) * 90) / this.width;
    const decade = 10 ** Math.floor(Math.log10(least));
    const steps = least > 10e9 ? [15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400].map((seconds) => seconds * 1e9) : [];
    const tick = [...steps, ...[1, 2, 5, 10].map((factor) => factor * decade)].find((length) => length >= least) ?? least;
    const [unit, name] = this.to < 1e9 ? [1e6, "ms"] : [1e9, "s"];
    for (let at = Math.ceil(this.from / tick) * tick; this.xOf(at) < this.width - 50; at += tick) {
      pen.fillRect(Math.round(this.xOf(at)), base, 1, 5);
      pen.fillText(tick >= 60e9 && at ? time(at) : `${Number((at / unit).toPrecision(10))} ${name}`, this.xOf(at) + 3, base + 11);
    }
  }

  /** @param {CanvasRenderingContext2D} pen */
  drawPhases(pen) {
    const [{ names, starts, ends }, [chosen]] = [this.run.phases, numbersIn(state.phase)];
    const [band, text, focus, panel] = ["band", "text", "focus", "panel"].map(colour);
    /** Up to which pixel each lane is drawn. */
    const drawn = new Float64Array(MOST_LANES).fill(-Infinity);
    const drawOne = (/** @type {number} */ index) => {
      const [left, right] = [Math.max(0, this.xOf(starts[index])), Math.min(this.width, this.xOf(ends[index] ?? this.report.end))];
      const [lane, isChosen] = [this.lanes[index], index === chosen];
      if (right < left || (right < drawn[lane] + 1 && !isChosen)) return;
      const [top, width] = [PLOT.top + PLOT.height + PLOT.axis + lane * PLOT.lane, Math.max(isChosen ? 3 : 1, right - left - 1)];
      drawn[lane] = right;
      pen.fillStyle = isChosen ? focus : band;
      pen.fillRect(left, top, width, PLOT.lane - 2);
      pen.fillStyle = isChosen ? panel : text;
      if (width > 28) drawLabel(pen, names[index].split("::").at(-1) ?? "", [left, top + PLOT.lane / 2 - 1, width]);
    };
    starts.forEach((_, index) => index === chosen || drawOne(index));
    if (chosen < starts.length) drawOne(chosen);
  }

  /** @param {CanvasRenderingContext2D} pen @param {Selected} selected @param {number[] | null} dragged */
  drawSelection(pen, { at, span, process }, dragged) {
    const life = process && [process.start, process.end ?? this.report.end];
    const [left, right] = dragged?.toSorted((a, b) => a - b) ?? ((state.at ? null : span) ?? life)?.map((edge) => this.xOf(edge)) ?? [0, this.width];
    pen.fillStyle = `color-mix(in srgb, ${colour("panel")} 55%, transparent)`;
    pen.fillRect(0, 0, left, PLOT.top + PLOT.height);
    pen.fillRect(right, 0, this.width, PLOT.top + PLOT.height);
    pen.fillStyle = colour("focus");
    if (at !== null && !dragged) pen.fillRect(Math.min(this.xOf(at), this.width - 1) - 1, 0, 2, PLOT.top + PLOT.height);
  }
}
