/** Keeps 128 MiB in the garbage-collected heap, and prints its pid. */
public final class Grow {
    private static final byte[][] KEPT = new byte[128][];

    private Grow() {}

    public static void main(String[] arguments) {
        for (int block = 0; block < KEPT.length; block++) {
            KEPT[block] = new byte[1 << 20];
        }
        System.out.println(ProcessHandle.current().pid());
    }
}
