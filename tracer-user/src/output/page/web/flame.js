// The flame graph. Its zoom narrows the selection, so it outlasts a change of the graph's form.

/** In pixels. */
const ROW = 19;
const NARROWEST = 2;

/** Own code is warm, and library code is grey. @param {Frame} frame @param {Branch} branch @param {Selected} selected @param {boolean} hasOwn */
function shadeOf([name, kind, isOwn], branch, selected, hasOwn) {
  const dark = document.documentElement.dataset.theme === "dark";
  const light = dark ? 32 : 76;
  if (selected.before && !selected.isGrowth) {
    const change = (sumOver(selected.values, branch.sites) - sumOver(selected.before, branch.sites)) / branch.width;
    return `hsl(${change > 0 ? 8 : 212} ${Math.sqrt(Math.abs(change)) * 85}% ${light + (1 - Math.abs(change)) * (dark ? -6 : 12)}%)`;
  }
  if (kind === "file") return `hsl(208 65% ${light}%)`;
  if (["program", "label", "cut"].includes(kind)) return `hsl(215 14% ${light + (dark ? -6 : 12)}%)`;
  const hash = [...name.slice(0, 24)].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 997, 0);
  return isOwn || !hasOwn ? `hsl(${18 + (hash % 28)} ${dark ? 55 : 88}% ${light}%)` : `hsl(${30 + (hash % 20)} 10% ${light + (dark ? -2 : 4)}%)`;
}

/** @param {Stacks} stacks @returns {(selected: Selected) => void} It shows the selection. */
function startFlame(stacks) {
  const [canvas, fold, invert] = [byId("flame", HTMLCanvasElement), byId("fold", HTMLInputElement), byId("invert", HTMLInputElement)];
  const remember = memo();
  /** @type {StackTree} */
  let tree;
  /** @type {Selected} */
  let selected;
  /** The one that the keyboard is on. @type {Branch} */
  let chosen;
  /** @type {{branch: Branch, left: number, width: number}[]} */
  let boxes = [];

  /** @param {Branch} branch */
  function describe(branch) {
    const { unit, requested, before, values, ofProcess } = selected;
    const [now, asked, earlier] = [values, requested, before].map((list) => (list ? sumOver(list, branch.sites) : 0));
    const [frame, value] = [stacks.frames[branch.frame], format(now, unit)];
    const share = `${value}${requested ? " resident" : ""} (${percent(now, sumOver(values, ofProcess))})`;
    const wish = requested ? `, ${format(asked, unit)} requested` : "";
    const figures = before ? `${format(earlier, unit)} → ${value} (${signed(now - earlier, unit)})` : share + wish;
    return [frame[0], figures, meaningOf(frame) || (frame[4] ? stacks.data.paths[frame[4][0]] : "")].filter(Boolean);
  }

  function draw() {
    const [whole, pending] = [canvas.clientWidth, [{ branch: tree.root, left: 0, width: canvas.clientWidth }]];
    /** What leads to the keyboard's box is drawn however narrow it is. */
    const route = new Set([chosen]);
    for (const { parent } of route) if (parent) route.add(parent);
    boxes = [];
    for (let box; (box = pending.pop()); ) {
      boxes.push(box);
      let left = box.left;
      for (const branch of tree.children(box.branch)) {
        const width = (branch.width / tree.root.width) * whole;
        if (width >= NARROWEST || route.has(branch)) pending.push({ branch, left, width });
        left += width;
      }
    }
    const pen = prepare(canvas, ROW * (1 + boxes.reduce((most, box) => Math.max(most, box.branch.depth), 0)));
    const [ink, match] = [colour("text"), colour("match")];
    for (const { branch, left, width } of boxes) {
      const [top, frame] = [branch.depth * ROW, stacks.frames[branch.frame]];
      pen.fillStyle = selected.matches?.[branch.frame] ? match : shadeOf(frame, branch, selected, stacks.hasOwn);
      pen.fillRect(left, top, width > 3 ? width - 1 : width, ROW - 1);
      pen.fillStyle = pen.strokeStyle = ink;
      if (branch === chosen && branch.parent) pen.strokeRect(left + 0.5, top + 0.5, width - 2, ROW - 2);
      if (width >= 32) drawLabel(pen, frame[0], [left, top + ROW / 2, width]);
    }
    const [name, figures] = describe(chosen);
    const found = selected.matches ? ` Matches: ${format(sumOver(selected.values, selected.found), selected.unit)}.` : "";
    part("flame-status").textContent = `${name}: ${figures}. ${meaningOf(stacks.frames[chosen.frame])}${found}`;
  }

  /** @param {Branch} branch */
  function zoom(branch) {
    const [end, other] = /** @type {("callers" | "callees")[]} */ (state.invert ? ["callees", "callers"] : ["callers", "callees"]);
    const [mark, route] = [selected.isFolded ? "f_" : "", StackTree.route(branch)];
    const keepsOther = route.length && state[other]?.startsWith("f") === selected.isFolded;
    update({ [end]: route.length ? mark + textOf(...route) : "", [other]: keepsOther ? state[other] : "" });
  }
  /** @param {() => Branch | null | undefined} next */
  const go = (next) => () => {
    chosen = next() ?? chosen;
    part("flame-box").scrollTop = chosen.depth * ROW - part("flame-box").clientHeight / 2;
    draw();
  };
  /** @param {number} step */
  const sibling = (step) => go(() => chosen.parent && tree.children(chosen.parent)[tree.children(chosen.parent).indexOf(chosen) + step]);
  const [down, up, reset] = [go(() => tree.children(chosen)[0]), go(() => chosen.parent), () => zoom(tree.root)];
  onKeys(canvas, { ArrowDown: down, ArrowUp: up, ArrowLeft: sibling(-1), ArrowRight: sibling(1), Enter: () => zoom(chosen), Escape: reset });
  /** @param {MouseEvent} event */
  const under = ({ offsetX: x, offsetY: y }) =>
    boxes.find((box) => box.branch.depth === Math.floor(y / ROW) && x >= box.left && x < box.left + box.width)?.branch;
  canvas.onclick = (event) => [under(event)].forEach((branch) => branch && zoom(branch));
  canvas.onmousemove = (event) => tooltip(event, [under(event)].flatMap((branch) => (branch ? describe(branch) : [])));
  canvas.onmouseleave = (event) => tooltip(event, []);
  part("flame-reset").onclick = reset;
  fold.onchange = () => update({ unfold: fold.checked ? "" : "1" });
  invert.onchange = () => update({ invert: invert.checked ? "1" : "" });
  fold.disabled = !stacks.hasOwn;

  return (now) => {
    selected = now;
    const isEmpty = !now.zoomed.some((site) => now.widths[site] > 0);
    part("flame-section").hidden = isEmpty;
    if (isEmpty) return;
    [fold.checked, invert.checked, part("flame-reset").hidden] = [now.isFolded, Boolean(state.invert), now.zoomed === now.ofProcess];
    // The search and the open row leave the tree as it is.
    const key = Object.entries(state).filter(([name]) => !["search", "open", "shown", "stacking"].includes(name)).sort().join();
    tree = /** @type {StackTree} */ (remember([key], () => new StackTree(stacks, now, invert.checked)));
    chosen = tree.follow(numbersIn(state.invert ? state.callees : state.callers));
    part("flame-title").textContent = now.before && !now.isGrowth ? "The same as a flame graph: red grew, blue shrank" : "The same as a flame graph";
    draw();
  };
}
