// The stacks: each site's frames, whole or folded, and the row of own code that it belongs to.

/** A stack without own code keeps so many of its innermost frames when it is folded. */
const FOLDED_FRAMES = 3;

class Stacks {
  /** @param {StackData} data */
  constructor(data) {
    this.data = data;
    /** One more site stands for what a moment's list leaves out. */
    this.rest = data.site_nodes.length;
    this.count = this.rest + 1;
    data.site_nodes.push(data.node_frames.push(data.frames.push(["[other sites]", "label", 0, 0, null]) - 1) - 1);
    data.node_callers.push(0);
    data.site_owners.push(-1);
    this.frames = data.frames;
    const programs = [...new Set(data.owners.map(([program]) => program))];
    this.hasPrograms = programs.length > 1;
    const programFrames = new Map(programs.map((name) => [name, this.frames.push([name, "program", 0, 0, null]) - 1]));
    this.ownerFrames = data.owners.map(([program]) => programFrames.get(program) ?? 0);
    this.root = this.frames.push(["all", "program", 0, 0, null]) - 1;
    this.areOwn = Uint8Array.from(this.frames, (frame) => frame[2]);
    this.areLeaves = Uint8Array.from(this.frames, (frame) => Number(frame[1] === "file"));
    this.hasOwn = this.areOwn.includes(1);
    /** For each site, the frame that heads it. */
    this.heads = this.findHeads();
    /** For each site, its row. */
    this.rows = new Int32Array(this.count);
    this.rowCount = this.numberRows();
    /** Whole, and folded. @type {(Paths | undefined)[]} */
    this.knownPaths = [];
  }

  /** @param {string} metric @param {Blame} blame */
  view(metric, blame) {
    const view = this.data.views.find((other) => other.metric === metric && (other.blame ?? blame) === blame);
    if (view && !view.weights) {
      view.weights = /** @type {Weights} */ (JSON.parse(view.figures));
      for (const list of Object.values(view.weights)) list?.push(0);
    }
    return view;
  }

  /** The innermost frame of own code, or else of Python, or else of any code. */
  findHeads() {
    const { node_callers: callers, node_frames: frames, site_nodes: nodes } = this.data;
    const ranks = Uint8Array.from(this.frames, (frame, at) => (frame[2] ? 3 : frame[3] ? 2 : 1 - this.areLeaves[at]));
    const heads = new Int32Array(frames.length);
    for (let node = 0; node < frames.length; node++) {
      const outer = callers[node] ? heads[node - callers[node]] : -1;
      heads[node] = outer >= 0 && ranks[outer] > ranks[frames[node]] ? outer : frames[node];
    }
    return Int32Array.from(nodes, (node) => heads[node]);
  }

  /** The sites of one program with the same head and the same kind of memory are one row. */
  numberRows() {
    /** @type {Map<string, number>} */
    const kinds = new Map();
    const number = (/** @type {string} */ word) => kinds.get(word) ?? kinds.set(word, kinds.size).size - 1;
    const kindOf = this.frames.map(([text], at) => number(this.areLeaves[at] ? text.split(/[ \]]/)[0] : ""));
    // Where there is no code, the leaf is all that tells one from another.
    const exactly = this.frames.map(([text], at) => number(this.areLeaves[at] ? text : ""));
    /** @type {Map<number, number>} */
    const rows = new Map();
    for (let site = 0; site < this.count; site++) {
      const kind = (this.frames[this.heads[site]][1] === "label" ? exactly : kindOf)[this.leafOf(site)];
      const key = ((this.programOf(site) + 1) * this.frames.length + this.heads[site]) * kinds.size + kind;
      this.rows[site] = rows.get(key) ?? rows.set(key, rows.size).size - 1;
    }
    return rows.size;
  }

  /** Its frame, or -1. @param {number} site */
  programOf(site) {
    return this.ownerFrames[this.data.site_owners[site]] ?? -1;
  }

  /** @param {number} site */
  leafOf(site) {
    return this.data.node_frames[this.data.site_nodes[site]];
  }

  /** Innermost first. @param {number} site */
  framesOf(site) {
    const [{ node_callers: callers, node_frames: frames }, found] = [this.data, /** @type {number[]} */ ([])];
    for (let node = this.data.site_nodes[site]; ; node -= callers[node]) {
      found.push(frames[node]);
      if (!callers[node]) return found;
    }
  }

  /** A folded path has own code, the first frame of each library that this calls, and the kind of memory. @param {boolean} isFolded @returns {Paths} */
  paths(isFolded) {
    return (this.knownPaths[Number(isFolded)] ??= isFolded ? this.fold(this.paths(false)) : this.flatten());
  }

  /** @returns {Paths} */
  flatten() {
    const { node_callers: callers, node_frames: frames, site_nodes: nodes } = this.data;
    const [depths, starts] = [new Int32Array(callers.length), new Int32Array(this.count + 1)];
    for (let node = 0; node < callers.length; node++) depths[node] = 1 + (callers[node] && depths[node - callers[node]]);
    nodes.forEach((node, site) => (starts[site + 1] = starts[site] + depths[node] + Number(this.hasPrograms && site !== this.rest)));
    const steps = new Int32Array(starts[this.count]);
    nodes.forEach((node, site) => {
      steps[starts[site]] = this.programOf(site);
      for (let at = starts[site + 1] - 1, left = depths[node]; left > 0; at--, left--, node -= callers[node]) steps[at] = frames[node];
    });
    return { starts, steps };
  }

  /** @param {Paths} whole @returns {Paths} */
  fold(whole) {
    const [starts, steps] = [new Int32Array(this.count + 1), new Int32Array(whole.steps.length)];
    let length = 0;
    for (let site = 0; site < this.count; site++) {
      const [first, end, hasOwn] = [whole.starts[site], whole.starts[site + 1], this.areOwn[this.heads[site]]];
      for (let at = first; at < end; at++) {
        const frame = whole.steps[at];
        const isCode = hasOwn ? this.areOwn[frame] || (at > first && this.areOwn[whole.steps[at - 1]]) : at >= end - FOLDED_FRAMES;
        if (isCode || this.areLeaves[frame] || (at === first && this.hasPrograms)) steps[length++] = frame;
      }
      starts[site + 1] = length;
    }
    return { starts, steps };
  }

  /** By site: whether it has one of these frames. @param {Uint8Array} matches */
  sitesWith(matches) {
    const { node_callers: callers, node_frames: frames, site_nodes: nodes } = this.data;
    const has = new Uint8Array(frames.length);
    for (let node = 0; node < frames.length; node++) has[node] = matches[frames[node]] || (callers[node] && has[node - callers[node]]);
    return Uint8Array.from(nodes, (node, site) => has[node] || (this.hasPrograms ? matches[this.programOf(site)] : 0));
  }

  /** Its head, what lies beneath that, and its callers. @param {number} site */
  nameOf(site) {
    const [frames, head] = [this.framesOf(site), this.heads[site]];
    const inner = frames.slice(0, frames.indexOf(head)).reverse();
    const calls = inner.filter((frame) => !this.areLeaves[frame]).map((frame) => this.frames[frame]);
    const call = calls.find((frame) => frame[3] || /\.py\)$|importlib/.test(frame[0])) ?? calls[0];
    const pathOf = (/** @type {Frame | undefined} */ frame) => (frame?.[4] ? this.data.paths[frame[4][0]] : (/ \((.*)\)$/.exec(frame?.[0] ?? "")?.[1] ?? ""));
    const module = pathOf(calls.find(([text]) => text.startsWith("<module>"))).replace(/(\/__init__)?\.py$/, "").split("/").pop();
    const beneath = call ? [pathOf(call).includes("importlib") ? `import ${module}`.trim() : call[0]] : [];
    const callers = frames.slice(frames.indexOf(head) + 1).filter((frame) => this.areOwn[frame] || !this.areOwn[head]);
    return { head, beneath, leaves: inner.filter((frame) => this.areLeaves[frame]), callers };
  }
}
