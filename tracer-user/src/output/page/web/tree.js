// The stacks as a tree. Only the branches that are looked at are built, which keeps a large profile quick to open.

class StackTree {
  /** @param {Stacks} stacks */
  constructor(stacks) {
    this.stacks = stacks;
    const programs = [...new Set(stacks.owners.map(([program]) => program))];
    /** The frames, then one for each program, then the root. @type {[string, string][]} */
    this.frames = stacks.frames.concat(programs.map((name) => [name, "program"]), [["all", "program"]]);
    const programFrame = new Map(programs.map((name, index) => [name, stacks.frames.length + index]));
    /** For each site, its frames from the innermost to its program. */
    this.paths = stacks.site_nodes.map((node, site) => {
      const path = [stacks.node_frames[node]];
      while (stacks.node_callers[node]) path.push(stacks.node_frames[(node -= stacks.node_callers[node])]);
      path.push(programFrame.get(stacks.owners[stacks.site_owners[site]][0]) ?? 0);
      return path;
    });
    this.view = stacks.views[0];
    this.inverted = false;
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
    const sites = [...this.paths.keys()].filter((site) => (this.width(site) || this.view.requested?.[site]) && wanted(site));
    return this.branch(this.frames.length - 1, null, sites);
  }

  /** Largest first. @param {Branch} parent */
  children(parent) {
    if (parent.children) return parent.children;
    /** @type {Map<number, number[]>} */
    const groups = new Map();
    for (const site of parent.sites) {
      const path = this.paths[site];
      if (parent.depth >= path.length) continue;
      const frame = path[this.inverted ? parent.depth : path.length - 1 - parent.depth];
      if (!groups.get(frame)?.push(site)) groups.set(frame, [site]);
    }
    const children = [...groups].map(([frame, sites]) => this.branch(frame, parent, sites));
    return (parent.children = children.filter((child) => child.width).sort((a, b) => b.width - a.width));
  }

  /** The largest sites of a branch. @param {Branch} branch @returns {Table} */
  table(branch) {
    const { values, requested, unit } = this.view;
    const largest = branch.sites.toSorted((a, b) => values[b] - values[a]).slice(0, 2000);
    const rows = largest.map((site) => {
      const calls = this.paths[site].slice(0, -1).slice(0, 4).map((frame) => brief(this.frames[frame][0]));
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
