// The areas of the timeline: the footprint divided by kind, by process or by site.

const MOST_LAYERS = 7;

/** @param {PageReport} report @param {Run} run @returns {Record<string, string>} */
function stackingsOf({ stacks }, run) {
  const hasSites = stacks && run.stretches.starts.length;
  return { ...(hasSites && { site: "site" }), ...(hasSites && stacks.data.owners.length > 1 && { process: "process" }), kind: "kind" };
}

/** @param {Run} run @returns {Layers} */
function layersByKind(run) {
  // An older recording has only the levels.
  const isOld = !run.stretches.starts.length;
  const starts = isOld ? run.timeline.map((sample) => sample.at_ns) : run.stretches.starts;
  const kindsOf = (/** @type {Sample} */ { footprint_bytes: all, anon_bytes: anon, shmem_bytes: shared }) => {
    const own = Math.min(anon, Math.max(0, all - shared));
    return [own, Math.min(shared, all), Math.max(0, all - own - shared)];
  };
  const [names, shares] = isOld ? [["anonymous", "shared", "other"], run.timeline.map(kindsOf)] : [run.kinds, run.stretches.kinds];
  const kept = [...names.keys()].filter((kind) => shares.some((all) => all[kind]));
  const [colours, level] = [kept.map((kind) => `c${kind}`), /** @type {Level} */ ("footprint_bytes")];
  return { names: kept.map((kind) => names[kind]), colours, level, starts, shares: shares.map((all) => kept.map((kind) => all[kind])), rows: [] };
}

/**
 * The groups that are largest at any moment get a layer each, so each bump has its colour.
 * @param {PageReport} report @param {Run} run @param {(site: number) => number} groupOf Negative for none.
 * @param {(site: number) => string} nameOf @param {string} rest
 * @returns {Layers}
 */
function layersOfGroups(report, run, groupOf, nameOf, rest) {
  const { starts, lists } = run.stretches;
  /** The most that each has had, and one of its sites. @type {Map<number, [number, number]>} */
  const highest = new Map();
  const sums = starts.map((_, index) => {
    /** @type {Map<number, number>} */
    const sum = new Map();
    eachListed(lists, index, blameOf(report), (site, bytes) => {
      const group = groupOf(site);
      const total = (sum.get(group) ?? 0) + bytes;
      sum.set(group, total);
      if (group >= 0 && total > (highest.get(group)?.[0] ?? 0)) highest.set(group, [total, site]);
    });
    return sum;
  });
  const ranked = [...highest].sort((a, b) => b[1][0] - a[1][0]);
  const top = ranked.slice(0, MOST_LAYERS).filter(([, [bytes]]) => bytes >= ranked[0][1][0] / 100);
  const shares = sums.map((sum, index) => {
    const own = top.map(([group]) => sum.get(group) ?? 0);
    return [Math.max(0, own.reduce((left, bytes) => left - bytes, levelOf(run, index))), ...own];
  });
  // What lasts longest lies lowest, so that it stays level under what comes and goes.
  const lasts = (/** @type {number} */ rank) => shares.reduce((sum, all, index) => sum + (all[rank + 1] > top[rank][1][0] / 2 ? (starts[index + 1] ?? report.end) - starts[index] : 0), 0);
  const order = [...top.keys()].map((rank) => [rank, lasts(rank)]).sort((a, b) => b[1] - a[1]).map(([rank]) => rank);
  return {
    names: [rest, ...order.map((rank) => nameOf(top[rank][1][1]))],
    colours: ["other", ...order.map((rank) => `c${rank}`)],
    level: "footprint_bytes",
    starts,
    shares: shares.map((all) => [all[0], ...order.map((rank) => all[rank + 1])]),
    rows: [-1, ...order.map((rank) => top[rank][0])],
  };
}

/** @param {PageReport} report @param {Run} run @param {string} stacking @param {Process | null} process @returns {Layers} */
function layersOf(report, run, stacking, process) {
  const { stacks } = report;
  if (stacking === "files") return { names: ["mapped files"], colours: ["c1"], level: "file_bytes", starts: [0], shares: [[1]], rows: [] };
  if (stacking === "kind" || !stacks) return layersByKind(run);
  const owners = stacks.data.site_owners;
  const among = (/** @type {ArrayLike<number>} */ groups) => (/** @type {number} */ site) => (process && owners[site] !== process.owner ? -1 : groups[site]);
  if (stacking === "process") {
    return { ...layersOfGroups(report, run, among(owners), (site) => stacks.data.owners[owners[site]][1], "other processes"), rows: [] };
  }
  const program = (/** @type {number} */ site) => (stacks.hasPrograms ? [stacks.programOf(site)] : []);
  const nameOf = (/** @type {number} */ site) => [stacks.heads[site], ...stacks.nameOf(site).leaves.slice(-1), ...program(site)].map((frame) => stacks.frames[frame][0]).join(" ");
  return layersOfGroups(report, run, among(stacks.rows), nameOf, process ? "other sites and processes" : "other sites");
}
