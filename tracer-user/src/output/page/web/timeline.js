// The timeline's controls: picking a moment, a range or a phase, with a pointer or the keyboard.

/** Puts a label over each peak, beside the other where they would meet. @param {PageReport} report @param {Plot} plot @param {boolean} isShown */
function labelPeaks(report, plot, isShown) {
  const peaks = [["peak_footprint", "peak", "text"], ["peak_heap", "heap's peak", "heap"]].flatMap(([metric, title, shade]) => {
    const { text, measured } = report.cards[metric];
    const x = plot.xOf(measured.at_ns ?? NaN);
    if (!isShown || !(x >= 0 && x <= plot.width)) return [];
    const label = button("plain", () => update({ ...ANEW, view: metric }), `${report.run?.is_moment ? "moment" : title} ${text}`);
    label.style.color = `var(--${shade})`;
    return [{ x, label: Object.assign(label, { name: metric }) }];
  });
  refill(part("peaks"), ...peaks.map(({ label }) => label));
  const boxes = peaks.sort((a, b) => a.x - b.x).map(({ x, label }) => ({ label, left: x - label.offsetWidth / 2, width: label.offsetWidth + 12 }));
  boxes.reduce((least, box) => (box.left = Math.max(box.left, least)) + box.width, 0);
  boxes.reduceRight((most, box) => (box.left = Math.min(box.left, most - box.width)), plot.width + 12);
  for (const { label, left } of boxes) label.style.left = `${Math.max(0, left)}px`;
}

/** @param {PageReport} report @param {Run} run @returns {(selected: Selected) => Layers} It shows the selection. */
function startTimeline(report, run) {
  const [plot, stacking, stackings] = [new Plot(report, run), byId("stacking", HTMLSelectElement), stackingsOf(report, run)];
  const [{ canvas }, canPick, remember] = [plot, Boolean(report.stacks) && run.stretches.starts.length > 0, memo()];
  /** @type {{selected: Selected, layers: Layers, hasHeap: boolean}} */
  let shown;
  /** @type {number[] | null} */
  let dragged = null;
  const draw = () => plot.draw(shown.layers, shown.hasHeap, shown.selected, dragged);

  /** @param {number} start @param {number} length @returns {State} */
  function look(start, length) {
    length = Math.max(length, 1e5);
    const from = Math.min(Math.max(0, start), report.end - length);
    return { shown: length < report.end ? textOf(from, from + length) : "" };
  }
  /** Where the keyboard goes on from. */
  const cursor = () => numbersIn(state.range)[1] ?? numbersIn(state.at)[0] ?? shown.selected.at ?? plot.from;
  /** @param {number} factor */
  const zoom = (factor) => () => {
    const length = (plot.to - plot.from) * factor;
    update(look(Math.min(Math.max(cursor(), plot.from), plot.to) - length / 2, length), true);
  };
  /** @param {number} at */
  const inSight = (at) => (at < plot.from || at > plot.to ? look(at - (plot.to - plot.from) / 2, plot.to - plot.from) : {});
  /** @param {number} direction */
  const move = (direction) => (/** @type {KeyboardEvent} */ event) => {
    const [from, length] = [cursor(), (plot.to - plot.from) / 50];
    if (!canPick) return update(look(plot.from + direction * length * 10, length * 50), true);
    const to = Math.min(Math.max(0, from + direction * length), report.end);
    if (event.shiftKey) return update({ ...ANEW, range: textOf(numbersIn(state.range)[0] ?? from, to), ...inSight(to) }, Boolean(state.range));
    // A step ends at the highest moment that it passes, so it misses no bump.
    const { starts, moments } = run.stretches;
    const next = Math.min(Math.max(0, indexAt(starts, from) + direction), starts.length - 1);
    const [first, last] = direction > 0 ? [starts[next], Math.max(to, starts[next])] : [Math.min(to, starts[next]), starts[next]];
    const highest = highestStretch(run, first, last);
    const at = levelOf(run, highest) > levelOf(run, indexAt(starts, from)) * 1.02 ? moments[highest] : direction > 0 ? last : first;
    update({ ...ANEW, at: textOf(at), ...inSight(at) }, Boolean(state.at));
  };
  /** @param {number} direction */
  const stepPhase = (direction) => () => {
    const { starts } = run.phases;
    const [chosen] = numbersIn(state.phase);
    const index = chosen === undefined ? (direction > 0 ? 0 : starts.length - 1) : chosen + direction;
    if (index in starts) update({ ...ANEW, phase: String(index), ...inSight(starts[index]) }, Boolean(state.phase));
  };
  const reset = () => update({ ...ANEW, process: "", shown: "" });
  onKeys(canvas, { ArrowLeft: move(-1), ArrowRight: move(1), ArrowUp: stepPhase(-1), ArrowDown: stepPhase(1), "+": zoom(0.5), "=": zoom(0.5), "-": zoom(2), Escape: reset });

  /** @param {PointerEvent} event */
  function describe({ offsetX: x, offsetY: y }) {
    const phase = plot.phaseAt(x, y);
    if (phase >= 0) return [run.phases.names[phase], ...["growth", "peak", "retained"].map((name) => `${name}: ${phaseFigure(run.phases, name, phase)}`)];
    const { layers, hasHeap } = shown;
    const [level, shares] = [plot.levelAt(layers.level, x), plot.sharesAt(layers, x)];
    const parts = shares.flatMap((bytes, at) => (bytes > level / 200 && shares.length > 1 ? [make("span", "", swatch(layers.colours[at]), `${layers.names[at]}: ${percent(bytes, level)}`)] : []));
    const heap = hasHeap ? [plot.heapAt(x)].map((bytes) => `heap: ${bytes === null ? "not measured" : format(bytes, "bytes")}`) : [];
    return [`${time(plot.timeOf(x))}: ${marked(report, level)}`, ...parts.reverse(), ...heap];
  }
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    dragged = [event.offsetX, event.offsetX];
  };
  canvas.onpointermove = (event) => {
    if (dragged) {
      dragged[1] = event.offsetX;
      draw();
    }
    tooltip(event, describe(event));
  };
  canvas.onpointerup = ({ offsetY: y }) => {
    if (!dragged) return;
    const [left, right] = dragged.sort((a, b) => a - b);
    const [from, to, phase] = [plot.timeOf(left), plot.timeOf(right), plot.phaseAt(left, y)];
    dragged = null;
    if (right - left > 4) update(canPick && state.view !== "files" ? { ...ANEW, range: textOf(from, to) } : look(from, to - from));
    else if (phase >= 0 && !run.is_moment) update({ ...ANEW, phase: String(phase) });
    else if (canPick && state.view !== "files") update({ ...ANEW, at: textOf(run.stretches.moments[highestStretch(run, plot.timeOf(left - 3), plot.timeOf(right + 3))]) });
    else draw();
  };
  canvas.onpointercancel = () => {
    dragged = null;
    draw();
  };
  canvas.onpointerleave = (event) => tooltip(event, []);
  part("timeline-reset").onclick = () => update({ shown: "" });
  part("timeline-zoom").onclick = () => {
    const [from, to] = shown.selected.span ?? [0, report.end];
    update(look(from - (to - from) / 10, (to - from) * 1.2));
  };
  for (const [value, title] of Object.entries(stackings)) stacking.add(new Option(title, value));
  stacking.onchange = () => update({ stacking: stacking.value });
  part("timeline-section").hidden = false;

  return (selected) => {
    const isFiles = selected.view === "files";
    stacking.value = state.stacking && Object.hasOwn(stackings, state.stacking) ? state.stacking : Object.keys(stackings)[0];
    const key = isFiles ? "files" : stacking.value;
    const layers = /** @type {Layers} */ (remember([key, selected.process, blameOf(report)], () => layersOf(report, run, key, selected.process)));
    shown = { selected, layers, hasHeap: !isFiles && Boolean(report.cards.peak_heap.measured.value) };
    const [from = 0, to = report.end] = numbersIn(state.shown);
    [plot.from, plot.to] = from < to ? [from, to] : [0, report.end];
    draw();
    labelPeaks(report, plot, !isFiles);
    const keys = layers.names.map((name, at) => Object.assign(make("span", "key", swatch(layers.colours[at]), name), { title: name }));
    part("legend").replaceChildren(...keys.reverse(), ...(shown.hasHeap ? [make("span", "key", swatch("heap", "line"), "heap, touched or not")] : []));
    [part("timeline-reset").hidden, part("timeline-zoom").hidden, part("stacking-label").hidden] = [!state.shown, !selected.span || Boolean(state.at), isFiles];
    const phases = run.phases.names.length ? ", ↑ ↓ for phases" : "";
    const picking = `Click a moment${phases && " or a phase"}, or drag for what grew. Keys: ← →, with Shift for a range${phases}, + − and Esc.`;
    part("timeline-hint").textContent = canPick && !isFiles ? picking : `Drag to zoom, or use + − and Esc.${isFiles ? "" : " This file has no sites for other moments."}`;
    return layers;
  };
}
