// Keeps 48 MiB in buffers. With `wait`, it lives until the end of its input.
// @ts-check
"use strict";

/** @returns {Uint8Array} */
function load() {
  return new Uint8Array(1 << 20).fill(1);
}

console.log(Array.from({ length: 48 }, load).length, process.pid);
if (process.argv[2] === "wait") process.stdin.resume();
