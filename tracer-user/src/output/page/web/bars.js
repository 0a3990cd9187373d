// The two bar charts: processes on a time axis, and allocations by size.

const MOST_SPANS = 300;

/** @param {string} label @param {number} from @param {number} to Both from 0 to 1. @param {string} figure */
function barRow(label, from, to, figure, className = "") {
  const bar = make("div", `bar ${className}`);
  Object.assign(bar.style, { left: `${from * 100}%`, width: `${(to - from) * 100}%` });
  const row = make("div", "bar-row", make("span", "", label), make("div", "track", bar), make("span", "figure", figure));
  row.title = label;
  return row;
}

/** @param {Span[]} spans @param {number} end */
function showSpans(spans, end) {
  const largest = spans.toSorted((a, b) => b.bytes - a.bytes).slice(0, MOST_SPANS);
  for (const { label, start_ns: start, end_ns: stop, bytes, at_peak: atPeak } of largest.sort((a, b) => a.start_ns - b.start_ns)) {
    const figure = `${format(bytes, "bytes")}, ${format((stop ?? end) - start, "nanoseconds")}`;
    part("spans").append(barRow(label, start / end, (stop ?? end) / end, figure, atPeak ? "at-peak" : ""));
  }
  const which = largest.length < spans.length ? `The ${MOST_SPANS} largest of ${format(spans.length, "count")}, from` : "From";
  part("spans-note").textContent = `${which} 0 to ${format(end, "nanoseconds")}, each with its own peak. Orange ones ran at the job's peak.`;
  part("spans-section").hidden = false;
}

/** @param {Page["sizes"]} sizes */
function showSizes(sizes) {
  const most = Math.max(...sizes.map((size) => size.allocations));
  for (const { up_to_bytes: bytes, allocations } of sizes) {
    part("sizes").append(barRow(`up to ${format(bytes, "bytes")}`, 0, allocations / most, format(allocations, "count")));
  }
  part("sizes-section").hidden = false;
}
