// The data that ../mod.rs puts into the page. The scripts are joined into one module, so they share one scope.

type Unit = "bytes" | "count" | "nanoseconds" | "id" | "text" | "span";
type Blame = "allocation" | "touch";
type Figure = [value: number, text: string];
/** In a column of spans, a pair is a start and an end from 0 to 1. */
type Cell = number | string | null | Figure | [number, number];
type Level = "footprint_bytes" | "anon_bytes" | "shmem_bytes" | "file_bytes" | "heap_bytes";
type Sample = Record<Level | "at_ns", number>;

interface Table { title: string; columns: [string, Unit][]; rows: Cell[][] }
interface Card {
  name: string; text: string; before: string | null; counts: string; leaves_out: string; method: string;
  measured: { value: number | null; unit: Unit; quality: string; at_ns?: number; error_bound?: number; reason?: string };
}
interface Weights { values: number[]; requested: number[] | null; before: number[] | null }
/** `figures` is the JSON of its weights. */
interface View { metric: string; blame: Blame | null; figures: string; weights?: Weights }
type Frame = [text: string, kind: string, isOwn: number, isPython: number, place: [path: number, line: number] | null];
interface StackData {
  frames: Frame[]; paths: string[]; sources: (string[] | null)[]; node_callers: number[]; node_frames: number[];
  owners: [program: string, label: string, processes: number][]; site_nodes: number[]; site_owners: number[];
  views: View[];
}
/** Each has sites with their bytes by allocation and by touch, as JSON until it is first used. */
type Lists = (string | number[][])[];
interface Phases {
  names: string[]; starts: number[]; ends: (number | null)[]; moments: number[];
  figures: Record<string, { values: (number | null)[]; marks: string; lists: Lists }>;
}
interface Process {
  label: string; pid: number; kind: string; start: number; end: number | null; owner: number | null;
  share: number | null; inherited: number; cpu: number | null; peak: Figure | null; resident: Figure | null; heap: Figure | null;
}
interface Run {
  is_moment: boolean; has_stacks: boolean; timeline: Sample[]; heap_until: number | null; kinds: string[]; phases: Phases; processes: Process[];
  stretches: { starts: number[]; moments: number[]; kinds: number[][]; lists: Lists };
  files: Table; sizes: { up_to_bytes: number; allocations: number }[]; findings: Table[];
}
interface Page {
  headline: string; lines: string[]; warnings: string[]; metrics: Card[]; metric: string; blame: Blame;
  stacks: StackData | null; listed: Record<string, Table>; tables: Table[]; run: Run | null;
}

/** The page's data, with what is worked out from it once. */
interface PageReport extends Omit<Page, "stacks"> { stacks: Stacks | null; cards: Record<string, Card>; end: number }

/** The view, as the URL has it. */
interface State {
  /** One of these says what is selected: a metric or `files`, a time, two times, or the index of a phase. */
  view?: string; at?: string; range?: string; phase?: string;
  /** Of a phase: `peak`, `growth` or `retained`. */
  part?: string;
  process?: string; blame?: string; search?: string; open?: string;
  /** Of the timeline. */
  stacking?: string; shown?: string;
  /** Of the flame graph. `callers` and `callees` are its zoom, as frames from either end of a stack. */
  unfold?: string; invert?: string; callers?: string; callees?: string;
}

/** What is selected in time, and what each site has of it. */
interface Choice {
  title: string; note: string; unit: Unit;
  /** The metric, `files`, or empty for a moment, a range or a phase. */
  view: string; hasBlames: boolean;
  values: ArrayLike<number>; requested: ArrayLike<number> | null; before: ArrayLike<number> | null;
  /** Only what has grown is drawn. */
  isGrowth: boolean;
  /** Its moment, and its extent. */
  at: number | null; span: [number, number] | null;
}

/** That, narrowed by the process, the flame graph's zoom and the search. */
interface Selected extends Choice {
  process: Process | null;
  /** The sites that have anything, those of the process, those inside the zoom, and those that also match. */
  all: Int32Array; ofProcess: Int32Array; zoomed: Int32Array; found: Int32Array;
  widths: Float64Array; isFolded: boolean;
  /** By frame, if there is a search. */
  matches: Uint8Array | null;
}

/** Each site's frames, from the root down. */
interface Paths { starts: Int32Array; steps: Int32Array }

/** A box of the flame graph. Its children are worked out when they are first needed. */
interface Branch {
  frame: number; parent: Branch | null; depth: number; sites: Int32Array; children: Branch[] | null;
  width: number;
}

/** The timeline's areas, from the bottom up. Each stretch has a share for each. */
interface Layers { names: string[]; colours: string[]; level: Level; starts: number[]; shares: number[][]; rows: number[] }
