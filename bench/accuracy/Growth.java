import java.util.ArrayList;

/** Fills its heap with records. Argument: GiB. It starts on a line of input, and prints the seconds that it took. */
public class Growth {
    static final int RECORD_BYTES = 1024;

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        System.in.read();
        long start = System.nanoTime();
        var records = new ArrayList<long[]>();
        while (records.size() < (Long.parseLong(arguments[0]) << 30) / RECORD_BYTES) {
            long[] record = new long[RECORD_BYTES / Long.BYTES - 2];
            for (int at = 0; at < record.length; at++) record[at] = 31L * records.size() + at;
            records.add(record);
        }
        System.out.println((System.nanoTime() - start) / 1e9);
    }
}
