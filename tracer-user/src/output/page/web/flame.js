// The flame graph and its controls.

/** In pixels. */
const ROW = 19;

/** @param {StackTree} tree @param {Branch} branch @param {boolean} dark */
function shadeOf(tree, branch, dark) {
  const [name, kind] = tree.frames[branch.frame];
  const light = dark ? 32 : 76;
  if (tree.view.before) {
    const change = (branch.value - branch.before) / branch.width;
    return `hsl(${change > 0 ? 8 : 212} ${Math.sqrt(Math.abs(change)) * 85}% ${light + (1 - Math.abs(change)) * (dark ? -6 : 12)}%)`;
  }
  if (kind === "file") return `hsl(208 65% ${light}%)`;
  if (["program", "label", "cut"].includes(kind)) return `hsl(215 14% ${light + 4}%)`;
  const hash = [...name.slice(0, 24)].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 997, 0);
  return `hsl(${18 + (hash % 28)} ${dark ? 55 : 88}% ${light}%)`;
}

/** @param {StackTree} tree @param {Branch} branch @param {Branch} root */
function describe(tree, branch, root) {
  const { unit, requested, before } = tree.view;
  const [name, value] = [tree.frames[branch.frame][0], format(branch.value, unit)];
  if (before) return [name, `${format(branch.before, unit)} → ${value} (${signed(branch.value - branch.before, unit)})`];
  const share = `${((100 * branch.value) / (root.value || 1)).toFixed(1)}%`;
  return [name, requested ? `${value} resident (${share}), ${format(branch.requested, unit)} requested` : `${value} (${share})`];
}

/** @param {Stacks} stacks */
function showFlame(stacks) {
  const [tree, canvas] = [new StackTree(stacks), byId("flame", HTMLCanvasElement)];
  const [view, owner] = ["view", "owner"].map((id) => byId(id, HTMLSelectElement));
  const [files, invert, search] = ["flame-files", "invert", "search"].map((id) => byId(id, HTMLInputElement));
  let root = tree.root(() => false);
  let [zoomed, chosen, found] = [root, root, ""];
  /** @type {boolean[]} */
  let matches = [];
  /** @type {{branch: Branch, left: number, width: number}[]} */
  let boxes = [];

  /** The callers of the zoomed branch at full width, and below it what is at least a pixel wide. */
  function layOut() {
    boxes = [];
    for (let above = zoomed.parent; above; above = above.parent) boxes.push({ branch: above, left: 0, width: canvas.clientWidth });
    const pending = [{ branch: zoomed, left: 0, width: canvas.clientWidth }];
    for (let box; (box = pending.pop()); ) {
      boxes.push(box);
      let left = box.left;
      for (const branch of tree.children(box.branch)) {
        const width = (branch.width / zoomed.width) * canvas.clientWidth;
        if (width < 1 && branch !== chosen) continue;
        pending.push({ branch, left, width });
        left += width;
      }
    }
  }

  function draw() {
    layOut();
    const pen = prepare(canvas, ROW * (1 + boxes.reduce((most, box) => Math.max(most, box.branch.depth), 0)));
    const [dark, ink, marked] = [document.documentElement.dataset.theme === "dark", colour("text"), colour("match")];
    for (const { branch, left, width } of boxes) {
      const top = branch.depth * ROW;
      pen.fillStyle = matches[branch.frame] ? marked : shadeOf(tree, branch, dark);
      pen.fillRect(left, top, width > 3 ? width - 1 : width, ROW - 1);
      pen.fillStyle = pen.strokeStyle = ink;
      if (branch === chosen && chosen !== root) pen.strokeRect(left + 0.5, top + 0.5, width - 2, ROW - 2);
      if (width < 32) continue;
      const name = brief(tree.frames[branch.frame][0]);
      const letters = Math.floor((name.length * (width - 8)) / pen.measureText(name).width);
      pen.fillText(letters < name.length ? `${name.slice(0, Math.max(1, letters - 2))}…` : name, left + 4, top + ROW / 2, width - 6);
    }
    part("flame-status").textContent = `${describe(tree, chosen, root).join(": ")}.${found}`;
  }

  /** @param {Branch} branch */
  function zoom(branch) {
    zoomed = chosen = branch;
    if (!tree.view.before) part("sites").replaceChildren(sortableTable(tree.table(branch)));
    draw();
  }

  function find() {
    const wanted = search.value.trim().toLowerCase();
    matches = wanted ? tree.frames.map(([name]) => name.toLowerCase().includes(wanted)) : [];
    const sites = wanted ? root.sites.filter((site) => tree.path(site).some((frame) => matches[frame])) : [];
    found = wanted && ` Matches: ${format(tree.branch(0, null, sites).value, tree.view.unit)}.`;
  }

  function rebuild() {
    [tree.view, tree.inverted] = [stacks.views[view.selectedIndex], invert.checked];
    const title = tree.view.name.endsWith("_touch") ? "Which code first touched it (sampled)" : "Which code holds it";
    part("flame-title").textContent = tree.view.before ? "Where it changed: red grew, blue shrank" : title;
    const wanted = owner.selectedIndex - 1;
    root = tree.root((site) => (files.checked || !stacks.site_files[site]) && (wanted < 0 || stacks.site_owners[site] === wanted));
    find();
    zoom(root);
  }

  /** A metric starts out whole, so that the graph adds up to it. */
  function changeView() {
    files.checked = /_(rss|virtual_file)/.test(view.value);
    rebuild();
  }

  /** @param {MouseEvent} event */
  const under = ({ offsetX: x, offsetY: y }) =>
    boxes.find((box) => box.branch.depth === Math.floor(y / ROW) && x >= box.left && x < box.left + box.width)?.branch;
  /** @param {Branch | null | undefined} branch */
  const choose = (branch) => {
    if (branch && branch.depth <= zoomed.depth) zoom(branch);
    chosen = branch ?? chosen;
    part("flame-box").scrollTop = chosen.depth * ROW - part("flame-box").clientHeight / 2;
  };
  /** @param {number} step */
  const sideways = (step) => () => {
    const siblings = chosen.parent ? tree.children(chosen.parent) : [];
    choose(siblings[siblings.indexOf(chosen) + step]);
  };
  const keys = {
    ArrowDown: () => choose(tree.children(chosen)[0]),
    ArrowUp: () => choose(chosen.parent),
    ArrowLeft: sideways(-1),
    ArrowRight: sideways(1),
    Enter: () => zoom(chosen),
    Escape: () => choose(root),
  };
  onKeys(canvas, keys, draw);
  canvas.onclick = (event) => zoom(under(event) ?? zoomed);
  canvas.onmousemove = (event) => {
    const branch = under(event);
    tooltip(event, branch ? describe(tree, branch, root) : []);
  };
  canvas.onmouseleave = (event) => tooltip(event, []);
  part("flame-reset").onclick = () => zoom(root);
  search.oninput = () => {
    find();
    draw();
  };
  files.onchange = () => {
    // These have no files to show. Resident memory is much the same picture with them.
    if (files.checked) view.value = view.value.replace(/^(peak|end)_(anon|footprint)/, "$1_rss");
    rebuild();
  };
  owner.onchange = invert.onchange = rebuild;
  view.onchange = changeView;
  for (const { name } of stacks.views) view.add(new Option(name, name, false, name === stacks.first_view));
  for (const [, label] of [["", "All"], ...stacks.owners]) owner.add(new Option(label));
  part("flame-section").hidden = false;
  changeView();
  redrawOnChange(draw);
}
