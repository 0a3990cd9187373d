// The selected stacks as a tree. Only the branches that are looked at are built, which keeps a large profile quick.

class StackTree {
  /** @param {Stacks} stacks @param {Selected} selected @param {boolean} isInverted */
  constructor(stacks, selected, isInverted) {
    this.selected = selected;
    this.isInverted = isInverted;
    this.paths = stacks.paths(selected.isFolded);
    /** By frame, while one branch is divided: the number of its sites, and then where the next one goes. */
    this.places = new Int32Array(stacks.frames.length);
    this.root = this.branch(stacks.root, null, selected.zoomed);
  }

  /** @param {number} frame @param {Branch | null} parent @param {Int32Array} sites @returns {Branch} */
  branch(frame, parent, sites) {
    return { frame, parent, depth: parent ? parent.depth + 1 : 0, sites, children: null, width: sumOver(this.selected.widths, sites) };
  }

  /** Largest first. @param {Branch} parent */
  children(parent) {
    if (parent.children) return parent.children;
    const [{ starts, steps }, { sites, depth }, { places, isInverted }] = [this.paths, parent, this];
    const [next, frames] = [new Int32Array(sites.length), /** @type {number[]} */ ([])];
    for (let at = 0; at < sites.length; at++) {
      const first = starts[sites[at]];
      const end = starts[sites[at] + 1];
      const frame = (next[at] = depth < end - first ? steps[isInverted ? end - 1 - depth : first + depth] : -1);
      if (frame >= 0 && places[frame]++ === 0) frames.push(frame);
    }
    const [sorted, firsts] = [new Int32Array(sites.length), [0]];
    frames.forEach((frame, index) => {
      firsts.push(firsts[index] + places[frame]);
      places[frame] = firsts[index];
    });
    for (let at = 0; at < sites.length; at++) if (next[at] >= 0) sorted[places[next[at]]++] = sites[at];
    frames.forEach((frame) => (places[frame] = 0));
    const children = frames.map((frame, index) => this.branch(frame, parent, sorted.subarray(firsts[index], firsts[index + 1])));
    return (parent.children = children.filter((child) => child.width).sort((a, b) => b.width - a.width));
  }

  /** The frames from the root to a branch. @param {Branch} branch @returns {number[]} */
  static route(branch) {
    const frames = [];
    for (let at = branch; at.parent; at = at.parent) frames.push(at.frame);
    return frames.reverse();
  }

  /** As far along such frames as there are branches. @param {number[]} route */
  follow(route) {
    let branch = this.root;
    for (const frame of route) {
      const next = this.children(branch).find((child) => child.frame === frame);
      if (!next) break;
      branch = next;
    }
    return branch;
  }
}
