// The stacks as a tree. Only the branches that are looked at are built, which keeps a large profile quick to open.

const MOST_SITES = 2000;
const CALLS_SHOWN = 4;

class StackTree {
  /** @param {Stacks} stacks */
  constructor(stacks) {
    this.stacks = stacks;
    const programs = [...new Set(stacks.owners.map(([program]) => program))];
    /** The frames, then one for each program, then the root. @type {[string, string][]} */
    this.frames = stacks.frames.concat(programs.map((name) => [name, "program"]), [["all", "program"]]);
    const programFrame = new Map(programs.map((name, index) => [name, stacks.frames.length + index]));
    const { node_callers: callers, node_frames: frames, site_nodes: nodes } = stacks;
    const depths = new Int32Array(callers.length);
    for (let node = 0; node < callers.length; node++) depths[node] = 1 + (callers[node] && depths[node - callers[node]]);
    /** Where each site's frames start in `steps`. They run from the innermost to its program. */
    this.starts = new Int32Array(nodes.length + 1);
    nodes.forEach((node, site) => (this.starts[site + 1] = this.starts[site] + depths[node] + 1));
    const steps = (this.steps = new Int32Array(this.starts[nodes.length]));
    nodes.forEach((node, site) => {
      const last = this.starts[site + 1] - 1;
      for (let at = this.starts[site]; at < last; at++, node -= callers[node]) steps[at] = frames[node];
      steps[last] = programFrame.get(stacks.owners[stacks.site_owners[site]][0]) ?? 0;
    });
    this.view = stacks.views[0];
    this.inverted = false;
  }

  /** @param {number} site */
  path(site) {
    return this.steps.subarray(this.starts[site], this.starts[site + 1]);
  }

  /** In a diff, what has gone keeps its place. @param {number} site */
  width(site) {
    return Math.max(this.view.values[site], this.view.before?.[site] ?? 0);
  }

  /** @param {number} frame @param {Branch | null} parent @param {number[]} sites @returns {Branch} */
  branch(frame, parent, sites) {
    const depth = parent ? parent.depth + 1 : 0;
    const branch = { frame, parent, depth, sites, children: null, width: 0, value: 0, requested: 0, before: 0 };
    for (const site of sites) {
      branch.width += this.width(site);
      branch.value += this.view.values[site];
      branch.requested += this.view.requested?.[site] ?? 0;
      branch.before += this.view.before?.[site] ?? 0;
    }
    return branch;
  }

  /** @param {(site: number) => boolean} wanted */
  root(wanted) {
    const sites = [...this.stacks.site_nodes.keys()].filter((site) => (this.width(site) || this.view.requested?.[site]) && wanted(site));
    return this.branch(this.frames.length - 1, null, sites);
  }

  /** Largest first. @param {Branch} parent */
  children(parent) {
    if (parent.children) return parent.children;
    /** @type {Map<number, number[]>} */
    const groups = new Map();
    for (const site of parent.sites) {
      const first = this.starts[site];
      const last = this.starts[site + 1] - 1;
      if (parent.depth > last - first) continue;
      const frame = this.steps[this.inverted ? first + parent.depth : last - parent.depth];
      if (!groups.get(frame)?.push(site)) groups.set(frame, [site]);
    }
    const children = [...groups].map(([frame, sites]) => this.branch(frame, parent, sites));
    return (parent.children = children.filter((child) => child.width).sort((a, b) => b.width - a.width));
  }

  /** The largest sites of a branch. @param {Branch} branch @returns {Table} */
  table(branch) {
    const { values, requested, unit } = this.view;
    const largest = branch.sites.toSorted((a, b) => values[b] - values[a]).slice(0, MOST_SITES);
    const rows = largest.map((site) => {
      const calls = Array.from(this.path(site).slice(0, -1).slice(0, CALLS_SHOWN), (frame) => brief(this.frames[frame][0]));
      const owner = this.stacks.owners[this.stacks.site_owners[site]][1];
      return [values[site], ...(requested ? [requested[site]] : []), calls.join(" ← "), owner];
    });
    /** @type {[string, Unit][]} */
    const figures = requested ? [["resident", unit], ["requested", unit]] : [[this.view.name, unit]];
    return { title: "", columns: [...figures, ["site, innermost call first", "text"], ["process", "text"]], rows };
  }
}

/** A frame without its build id, which is for tools. @param {string} name */
const brief = (name) => name.replace(/(\+0x[0-9a-f]+) \[[0-9a-f]+\]$/, "$1");
