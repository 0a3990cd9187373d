// What metrics and bracketed frames mean, in a reader's words.

/** Those that have stacks, in the order of the menu. @type {Record<string, string>} */
const VIEW_TITLES = {
  peak_footprint: "Footprint at its peak",
  end_footprint: "Footprint at the end",
  peak_heap: "Heap at its peak",
  end_heap: "Heap at the end",
  heap_unfreed: "Heap never freed",
  heap_allocated: "Heap allocated in all",
  heap_allocations: "Allocations",
  heap_temporary: "Allocations freed at once",
  peak_anon: "Anonymous memory at its peak",
  end_anon: "Anonymous memory at the end",
  peak_rss: "Resident memory (RSS) at its peak",
  end_rss: "Resident memory (RSS) at the end",
  peak_virtual_anon: "Reserved memory at its peak",
  peak_virtual_file: "Mappings of files at their peak",
};

/** @type {Record<string, string>} */
const PART_TITLES = { growth: "What grew in it", peak: "What held its peak", retained: "What it retained" };

/** By the start of the frame. @type {[string, string][]} */
const BRACKETS = [
  ["[allocator slack", "Pages that the allocator keeps, in no live block: free lists, fragmentation and headers."],
  ["[thread stacks", "The stacks of all threads."],
  ["[program data", "Variables and relocations of the program and its libraries."],
  ["[inherited", "What a forked process started with. The footprint has it once, under the code that made it."],
  ["[before attach", "It was there before tracer attached, so its code is not known."],
  ["[heap", "The allocator's main area, from before the attach."],
  ["[live ", "Blocks that were in use just before the attach, by their type where memory tells it."],
  ["[free space", "What the allocator held in no live block, just before the attach."],
  ["[other memory", "From before the attach, and in no heap that tracer can read."],
  ["[main stack", "The first thread's stack, from before the attach."],
  ["[data of", "Pages of that file which the process had written to before the attach."],
  ["[anonymous mapping", "One mapping from before the attach, named by its size."],
  ["[lazily freed", "Given back with MADV_FREE. It is resident until the kernel wants it."],
  ["[lost events", "Its stack was lost. A larger --buffer-size avoids that."],
  ["[page tables", "The kernel's map of the address space: about 2 MiB for each GiB that is touched."],
  ["[unattributed", "The kernel counts it, and tracer did not see which code made it."],
  ["[other sites", "Smaller sites. Away from the peak and the end, a recording keeps the 200 largest. A phase's also has what its process inherited."],
  ["[cut", "The stack could not be followed further, for the reason in the brackets."],
  ["[vdso", "Code that the kernel maps into every process, for calls such as clock_gettime."],
  ["[generated code", "Code from a JIT that has written no perf map."],
  ["[copy on write", "A page that was shared since a fork, until this code wrote to it and the kernel copied it."],
  ["[shared memory", "Shared memory, or a file that lives in memory. It counts once, mapped or not."],
  ["[locked file", "Pages of a file that are locked, so that the kernel cannot drop them."],
  ["[file", "Pages of a mapped file. The kernel can drop them, so the job does not need them."],
  ["[huge pages", "hugetlb pages, which RSS leaves out."],
  ["[kernel buffers", "Data in pipes, sockets and rings, and inodes on tmpfs."],
];

/** Empty for a frame of code. @param {Frame} frame */
function meaningOf([text, kind]) {
  return ["function", "inlined", "program"].includes(kind) ? "" : (BRACKETS.find(([start]) => text.startsWith(start))?.[1] ?? "");
}
