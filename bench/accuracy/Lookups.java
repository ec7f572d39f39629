import java.lang.management.ManagementFactory;
import java.util.HashMap;
import java.util.SplittableRandom;

/** Looks up random keys in a HashMap. Arguments: entries, seconds. */
public class Lookups {
    static final int BATCH = 100_000;
    static final SplittableRandom RANDOM = new SplittableRandom(1);
    static volatile long sink;

    static void lookUp(HashMap<Long, Long> map) {
        long sum = 0;
        for (int step = 0; step < BATCH; step++) sum += map.get(RANDOM.nextInt(map.size()) * 7919L);
        sink = sum;
    }

    static double cpuSeconds() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() / 1e9;
    }

    public static void main(String[] arguments) throws Exception {
        var map = new HashMap<Long, Long>();
        for (long key = 0; key < Long.parseLong(arguments[0]); key++) map.put(key * 7919, key + 1000);
        for (int warming = 0; warming < 30; warming++) lookUp(map);
        System.gc();
        System.out.println("ready");
        System.in.read();
        double start = cpuSeconds(), done = 0;
        for (; cpuSeconds() - start < Double.parseDouble(arguments[1]); done += BATCH) lookUp(map);
        System.out.println((cpuSeconds() - start) / done);
    }
}
