import java.io.Serializable;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;

import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.common.eventtime.WatermarkGenerator;
import org.apache.flink.api.common.eventtime.WatermarkOutput;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SourceSplit;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple5;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.datastream.WindowedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.WindowAssigner;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;

/** Flink's side of the benchmark in docs/workloads.md. README.md lists the options. */
public final class Bench {
    static final long GOLDEN = 0x9E3779B97F4A7C15L;
    static final long EPOCH = 1_700_000_000_000L;
    static final long WARM_UP_EVENTS = 5_000_000;
    static final Duration SECOND = Duration.ofSeconds(1);
    static final TypeInformation<long[]> LONGS = PrimitiveArrayTypeInfo.LONG_PRIMITIVE_ARRAY_TYPE_INFO;

    // The mini cluster runs in this JVM, so tasks report through these, once each.
    static final AtomicLong firstEventAt = new AtomicLong();
    static final AtomicLong lastResultAt = new AtomicLong();
    static final AtomicLong results = new AtomicLong();
    static final AtomicLong checksum = new AtomicLong();
    static final AtomicLong late = new AtomicLong();

    enum Workload {
        tumble(1_000, 8, 3000), wide(1_000_000, 8, 3000), hot(100_000, 8, 3000), strings(100_000, 8, 3000),
        slide(10_000, 8, 3000), session(200_000, 8, 3000), median(1_000, 8, 3000), ticks(1_000, 0, 0);

        final long keys;
        final int shift;
        final long disorder;

        Workload(long keys, int shift, long disorder) {
            this.keys = keys;
            this.shift = shift;
            this.disorder = disorder;
        }
    }

    static final class Options implements Serializable {
        Workload workload;
        long events = 50_000_000;
        long seed = 1;
        int sources = 2;
        int workers = 2;
        String watermarks = "periodic";
        String api = "datastream";
        Long bound; // null: the workload's own disorder

        static Options parse(String[] args) {
            Options o = new Options();
            for (int i = 0; i < args.length; i += 2) {
                require(i + 1 < args.length, args[i] + " needs a value");
                String value = args[i + 1];
                switch (args[i]) {
                    case "--workload" -> o.workload = Workload.valueOf(value);
                    case "--events" -> o.events = Long.parseLong(value);
                    case "--seed" -> o.seed = Long.parseUnsignedLong(value);
                    case "--sources" -> o.sources = Integer.parseInt(value);
                    case "--workers" -> o.workers = Integer.parseInt(value);
                    case "--watermarks" -> o.watermarks = value;
                    case "--api" -> o.api = value;
                    case "--bound" -> o.bound = Long.parseLong(value);
                    default -> require(false, "unknown option " + args[i]);
                }
            }
            require(o.workload != null, "--workload is required");
            require(o.sources > 0 && o.workers > 0 && o.events >= o.sources, "need a worker, a source, and an event per source");
            require(List.of("periodic", "punctuated").contains(o.watermarks), "unknown --watermarks " + o.watermarks);
            require(List.of("datastream", "datastream-plain", "sql").contains(o.api), "unknown --api " + o.api);
            require(!o.api.equals("sql") || o.workload != Workload.median, "--api sql has no median");
            require(o.bound == null || o.bound >= 0 && !o.api.equals("sql") && o.workload != Workload.slide,
                    "--bound takes milliseconds, and goes with neither sql nor slide");
            return o;
        }

        static void require(boolean ok, String complaint) {
            if (!ok) {
                throw new IllegalArgumentException(complaint);
            }
        }
    }

    public static void main(String[] args) {
        Options o;
        try {
            o = Options.parse(args);
        } catch (IllegalArgumentException e) {
            System.err.println(e.getMessage() + "\nusage: run --workload NAME [--events N] [--seed X] [--sources S]"
                    + " [--workers W] [--watermarks periodic|punctuated]"
                    + " [--api datastream|datastream-plain|sql] [--bound MS]\nworkloads: "
                    + Arrays.toString(Workload.values()));
            System.exit(2);
            return;
        }
        try {
            long perSource = o.events / o.sources;
            job(o, Math.min(perSource, WARM_UP_EVENTS / o.sources));
            System.gc();
            double seconds = job(o, perSource);
            long events = perSource * o.sources;
            System.out.printf(Locale.ROOT,
                    "{\"engine\":\"flink\",\"workload\":\"%s\",\"watermarks\":\"%s\",\"events\":%d,\"seconds\":%.3f,"
                            + "\"events_per_second\":%.0f,\"results\":%d,\"checksum\":\"%016x\"%s%s}%n",
                    o.workload, o.watermarks, events, seconds, events / seconds, results.get(), checksum.get(),
                    o.api.equals("datastream") ? "" : ",\"api\":\"" + o.api + "\"",
                    o.bound == null ? "" : ",\"late\":" + late.get());
            System.exit(0);
        } catch (Throwable e) {
            e.printStackTrace();
            System.exit(1);
        }
    }

    /** Runs one job and returns the seconds from its first event to its last result. */
    static double job(Options o, long perSource) throws Exception {
        firstEventAt.set(Long.MAX_VALUE);
        lastResultAt.set(Long.MIN_VALUE);
        results.set(0);
        checksum.set(0);
        late.set(0);
        StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(o.workers, configuration(o));
        if (o.api.equals("sql")) {
            SqlJob.build(env, o, perSource);
        } else if (o.workload == Workload.strings) {
            Tuple2<String, Integer> event = new Tuple2<>();
            build(env, o, perSource, Types.STRING, Bench::fnv1a, (rank, value) -> {
                event.f0 = "user-" + rank;
                event.f1 = value;
                return event;
            });
        } else {
            Tuple2<Long, Integer> event = new Tuple2<>();
            build(env, o, perSource, Types.LONG, key -> key, (rank, value) -> {
                event.f0 = rank * GOLDEN;
                event.f1 = value;
                return event;
            });
        }
        env.execute(o.workload.name());
        return (lastResultAt.get() - firstEventAt.get()) / 1e9;
    }

    static Configuration configuration(Options o) {
        Configuration c = new Configuration();
        for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address",
                "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")) {
            c.setString(key, "127.0.0.1");
        }
        c.setString("rest.bind-port", "0");
        c.setString("execution.runtime-mode", "STREAMING");
        c.setString("pipeline.object-reuse", "true");
        c.setString("pipeline.generic-types", "false"); // fail rather than fall back to Kryo
        c.setString("state.backend.type", "hashmap");
        c.setString("restart-strategy.type", "none");
        c.setString("heartbeat.timeout", "10 min"); // a long collection must not fail the job
        c.setString("taskmanager.numberOfTaskSlots", "" + Math.max(o.sources, o.workers));
        c.setString("taskmanager.memory.network.min", "256m");
        c.setString("taskmanager.memory.network.max", "256m");
        c.setString("taskmanager.memory.managed.size", 256 * Math.max(o.sources, o.workers) + "m");
        // Extra settings for experiments: -Dflink.NAME=VALUE in FLINK_JAVA_OPTS.
        System.getProperties().stringPropertyNames().stream().filter(name -> name.startsWith("flink."))
                .forEach(name -> c.setString(name.substring("flink.".length()), System.getProperty(name)));
        return c;
    }

    // ---- the DataStream job ----

    static <K> void build(StreamExecutionEnvironment env, Options o, long perSource,
            TypeInformation<K> keyType, KeyBits<K> keyBits, Maker<Tuple2<K, Integer>> maker) {
        TypeInformation<Tuple2<K, Integer>> eventType = Types.TUPLE(keyType, Types.INT);
        TypeInformation<Tuple5<K, Long, Long, Long, Long>> resultType =
                Types.TUPLE(keyType, Types.LONG, Types.LONG, Types.LONG, Types.LONG);
        boolean panes = o.workload == Workload.slide && o.api.equals("datastream");
        WindowAssigner<Object, TimeWindow> sliding = SlidingEventTimeWindows.of(SECOND.multipliedBy(60), SECOND);
        WindowAssigner<Object, TimeWindow> assigner = switch (o.workload) {
            case slide -> panes ? TumblingEventTimeWindows.of(SECOND) : sliding;
            case session -> EventTimeSessionWindows.withGap(SECOND);
            default -> TumblingEventTimeWindows.of(SECOND.multipliedBy(10));
        };

        WindowedStream<Tuple2<K, Integer>, K, TimeWindow> windowed = events(env, o, perSource, eventType, maker)
                .keyBy((KeySelector<Tuple2<K, Integer>, K>) e -> e.f0, keyType)
                .window(assigner);
        OutputTag<Tuple2<K, Integer>> lateTag = new OutputTag<>("late", eventType);
        if (o.bound != null) {
            windowed = windowed.sideOutputLateData(lateTag);
        }
        AggregateFunction<Tuple2<K, Integer>, long[], long[]> aggregate =
                o.workload == Workload.median ? new Median<>() : new CountSum<>();
        SingleOutputStreamOperator<Tuple5<K, Long, Long, Long, Long>> out =
                windowed.aggregate(aggregate, new Label<>(), LONGS, resultType);
        if (o.bound != null) {
            out.getSideOutput(lateTag).transform("late", Types.VOID, new CountLate<>());
        }
        if (panes) {
            // Flink's sliding windows cost one update per window per record, so sum each second
            // first and slide over those sums, in the same task.
            out = DataStreamUtils.reinterpretAsKeyedStream(
                            out, (KeySelector<Tuple5<K, Long, Long, Long, Long>, K>) r -> r.f0, keyType)
                    .window(sliding)
                    .aggregate(new AddPanes<>(), new Label<>(), LONGS, resultType);
        }
        out.transform("checksum", Types.VOID, new Fold<>(r -> digest(keyBits.of(r.f0), r.f1, r.f2, r.f3, r.f4)));
    }

    abstract static class Totals<T> implements AggregateFunction<T, long[], long[]> {
        @Override public long[] createAccumulator() { return new long[2]; }
        @Override public long[] getResult(long[] totals) { return totals; }
        @Override public long[] merge(long[] a, long[] b) { return plus(a, b[0], b[1]); }

        static long[] plus(long[] totals, long count, long sum) {
            totals[0] += count;
            totals[1] += sum;
            return totals;
        }
    }

    static final class CountSum<K> extends Totals<Tuple2<K, Integer>> {
        @Override public long[] add(Tuple2<K, Integer> e, long[] totals) { return plus(totals, 1, e.f1); }
    }

    static final class AddPanes<K> extends Totals<Tuple5<K, Long, Long, Long, Long>> {
        @Override
        public long[] add(Tuple5<K, Long, Long, Long, Long> pane, long[] totals) { return plus(totals, pane.f3, pane.f4); }
    }

    /** Keeps every value, unboxed, in a growing array whose slot 0 is their number. */
    static final class Median<K> implements AggregateFunction<Tuple2<K, Integer>, long[], long[]> {
        @Override public long[] createAccumulator() { return new long[16]; }
        @Override public long[] merge(long[] a, long[] b) { throw new UnsupportedOperationException(); }

        @Override
        public long[] add(Tuple2<K, Integer> e, long[] values) {
            int n = (int) ++values[0];
            if (n == values.length) {
                values = Arrays.copyOf(values, 2 * n);
            }
            values[n] = e.f1;
            return values;
        }

        @Override
        public long[] getResult(long[] v) {
            int n = (int) v[0];
            int wanted = 1 + (n - 1) / 2;
            for (int low = 1, high = n; low < high; ) { // quickselect
                long pivot = v[wanted];
                int i = low;
                int j = high;
                while (i <= j) {
                    while (v[i] < pivot) i++;
                    while (v[j] > pivot) j--;
                    if (i <= j) {
                        long moved = v[i];
                        v[i++] = v[j];
                        v[j--] = moved;
                    }
                }
                if (j < wanted) low = i;
                if (wanted < i) high = j;
            }
            return new long[] {n, v[wanted]};
        }
    }

    static final class Label<K> implements WindowFunction<long[], Tuple5<K, Long, Long, Long, Long>, K, TimeWindow> {
        @Override
        public void apply(K key, TimeWindow w, Iterable<long[]> result, Collector<Tuple5<K, Long, Long, Long, Long>> out) {
            long[] ab = result.iterator().next();
            out.collect(new Tuple5<>(key, w.getStart(), w.getEnd(), ab[0], ab[1]));
        }
    }

    // ---- the checksum ----

    interface KeyBits<K> extends Serializable {
        long of(K key);
    }

    interface Digest<T> extends Serializable {
        long of(T result);
    }

    static long mix(long z) {
        z += GOLDEN;
        z = (z ^ (z >>> 30)) * 0xBF58476D1CE4E5B9L;
        z = (z ^ (z >>> 27)) * 0x94D049BB133111EBL;
        return z ^ (z >>> 31);
    }

    static long digest(long key, long start, long end, long a, long b) {
        return mix(key ^ mix(start ^ mix(end ^ mix(a ^ mix(b)))));
    }

    static long fnv1a(String ascii) {
        long hash = 0xCBF29CE484222325L;
        for (int i = 0; i < ascii.length(); i++) {
            hash = (hash ^ ascii.charAt(i)) * 0x100000001B3L;
        }
        return hash;
    }

    static final class Fold<T> extends AbstractStreamOperator<Void> implements OneInputStreamOperator<T, Void> {
        private final Digest<T> digest;
        private long count;
        private long sum;

        Fold(Digest<T> digest) { this.digest = digest; }

        @Override
        public void processElement(StreamRecord<T> result) {
            count++;
            sum += digest.of(result.getValue());
        }

        @Override
        public void finish() {
            lastResultAt.accumulateAndGet(System.nanoTime(), Math::max);
            results.addAndGet(count);
            checksum.addAndGet(sum);
        }
    }

    static final class CountLate<T> extends AbstractStreamOperator<Void> implements OneInputStreamOperator<T, Void> {
        private long count;

        @Override public void processElement(StreamRecord<T> record) { count++; }
        @Override public void finish() { late.addAndGet(count); }
    }

    // ---- the events ----

    /** Builds a record. Every source task has its own copy, so it may reuse one object. */
    interface Maker<T> extends Serializable {
        T make(long rank, int value);
    }

    static <T> DataStream<T> events(StreamExecutionEnvironment env, Options o, long perSource,
            TypeInformation<T> type, Maker<T> maker) {
        long bound = o.bound == null ? o.workload.disorder : o.bound;
        WatermarkStrategy<T> strategy = o.watermarks.equals("periodic")
                ? WatermarkStrategy.forBoundedOutOfOrderness(Duration.ofMillis(bound))
                : WatermarkStrategy.forGenerator(context -> new Punctuated<>(bound));
        return env.fromSource(new Events<>(o, perSource, maker), strategy, "events", type).setParallelism(o.sources);
    }

    static final class Punctuated<T> implements WatermarkGenerator<T> {
        private final long bound;
        private long largest = Long.MIN_VALUE;

        Punctuated(long bound) { this.bound = bound; }

        @Override
        public void onEvent(T event, long time, WatermarkOutput out) {
            if (time > largest) {
                largest = time;
                out.emitWatermark(new Watermark(time - bound - 1)); // Flink's watermarks are inclusive
            }
        }

        @Override public void onPeriodicEmit(WatermarkOutput out) {}
    }

    /** A source without splits: each reader makes the events of its own subtask index. */
    static final class Events<T> implements Source<T, SourceSplit, Void> {
        private static final int BATCH = 256;
        private final Options o;
        private final long perSource;
        private final Maker<T> maker;

        Events(Options o, long perSource, Maker<T> maker) {
            this.o = o;
            this.perSource = perSource;
            this.maker = maker;
        }

        @Override
        public SourceReader<T, SourceSplit> createReader(SourceReaderContext context) {
            long base = (o.seed << 48) + ((long) context.getIndexOfSubtask() << 40);
            Workload w = o.workload;
            return new SourceReader<>() {
                private long next;

                @Override
                public InputStatus pollNext(ReaderOutput<T> out) {
                    if (next == 0) {
                        firstEventAt.accumulateAndGet(System.nanoTime(), Math::min);
                    }
                    long stop = Math.min(next + BATCH, perSource);
                    for (long i = next; i < stop; i++) {
                        long h = mix(base + i);
                        int value = (int) (h & 0xFF);
                        long rank = w == Workload.hot && value < 128 ? 0 : ((h >>> 32) * w.keys) >>> 32;
                        long delay = (((h >>> 8) & 0xFFFFFF) * w.disorder) >>> 24;
                        out.collect(maker.make(rank, value), EPOCH + (i >>> w.shift) - delay);
                    }
                    next = stop;
                    return next < perSource ? InputStatus.MORE_AVAILABLE : InputStatus.END_OF_INPUT;
                }

                @Override public CompletableFuture<Void> isAvailable() { return CompletableFuture.completedFuture(null); }
                @Override public List<SourceSplit> snapshotState(long checkpoint) { return List.of(); }
                @Override public void start() {}
                @Override public void addSplits(List<SourceSplit> splits) {}
                @Override public void notifyNoMoreSplits() {}
                @Override public void close() {}
            };
        }

        @Override
        public SplitEnumerator<SourceSplit, Void> createEnumerator(SplitEnumeratorContext<SourceSplit> context) {
            return new SplitEnumerator<>() {
                @Override public void start() {}
                @Override public void handleSplitRequest(int subtask, String host) {}
                @Override public void addSplitsBack(List<SourceSplit> splits, int subtask) {}
                @Override public void addReader(int subtask) {}
                @Override public Void snapshotState(long checkpoint) { return null; }
                @Override public void close() {}
            };
        }

        @Override
        public SplitEnumerator<SourceSplit, Void> restoreEnumerator(SplitEnumeratorContext<SourceSplit> context, Void state) {
            return createEnumerator(context);
        }

        @Override public Boundedness getBoundedness() { return Boundedness.BOUNDED; }
        @Override public SimpleVersionedSerializer<SourceSplit> getSplitSerializer() { return new Nothing<>(); }
        @Override public SimpleVersionedSerializer<Void> getEnumeratorCheckpointSerializer() { return new Nothing<>(); }
    }

    static final class Nothing<T> implements SimpleVersionedSerializer<T> {
        @Override public int getVersion() { return 1; }
        @Override public byte[] serialize(T value) { return new byte[0]; }
        @Override public T deserialize(int version, byte[] bytes) { return null; }
    }
}
