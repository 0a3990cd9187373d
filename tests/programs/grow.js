// Keeps 48 MiB in buffers.
// @ts-check
"use strict";

/** @returns {Uint8Array} */
function load() {
  return new Uint8Array(1 << 20).fill(1);
}

console.log(Array.from({ length: 48 }, load).length, process.pid);
