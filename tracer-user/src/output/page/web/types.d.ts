// The data that ../mod.rs puts into the page. The scripts are joined into one module, so they share one scope.

type Unit = "bytes" | "count" | "nanoseconds" | "id" | "text";
/** A pair is a figure to sort by, and its text. */
type Cell = number | string | null | [number, string];
type Level = "footprint_bytes" | "anon_bytes" | "shmem_bytes" | "file_bytes" | "heap_bytes";
type Sample = Record<Level | "at_ns", number>;

interface Table { title: string; columns: [string, Unit][]; rows: Cell[][] }
interface Span { label: string; start_ns: number; end_ns: number | null; bytes: number; at_peak: boolean }
interface Card {
  name: string; text: string; before: string | null; counts: string; leaves_out: string; method: string;
  measured: { value: number | null; unit: Unit; quality: string; at_ns?: number; error_bound?: number; reason?: string };
}
interface Weights { name: string; unit: Unit; values: number[]; requested: number[] | null; before: number[] | null }
interface Stacks {
  frames: [name: string, kind: string][]; node_callers: number[]; node_frames: number[];
  owners: [program: string, label: string][]; site_nodes: number[]; site_owners: number[]; site_files: number[];
  views: Weights[]; first_view: string;
}
interface Page {
  headline: string; lines: string[]; warnings: string[]; metrics: Card[]; timeline: Sample[]; spans: Span[];
  sizes: { up_to_bytes: number; allocations: number }[]; leaks: Table | null; stacks: Stacks | null; tables: Table[];
}
/** A box of the flame graph. Its children are worked out when they are first needed. */
interface Branch {
  frame: number; parent: Branch | null; depth: number; sites: number[]; children: Branch[] | null;
  width: number; value: number; requested: number; before: number;
}
