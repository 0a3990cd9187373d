/** Keeps 128 MiB in the garbage-collected heap, and prints its pid. */
public final class Grow {
    private static final byte[][] KEPT = new byte[128][];

    private Grow() {}

    static void load() {
        for (int block = 0; block < KEPT.length; block++) {
            KEPT[block] = new byte[1 << 20];
        }
    }

    public static void main(String[] arguments) {
        load();
        System.out.println(ProcessHandle.current().pid());
    }
}
