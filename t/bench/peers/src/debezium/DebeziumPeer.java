import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.RecordChangeEvent;
import io.debezium.engine.format.ChangeEventFormat;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.function.Predicate;
import java.util.logging.Level;
import java.util.logging.Logger;
import org.apache.kafka.connect.source.SourceRecord;

/** Debezium at its cheapest: records are counted as the connector built them, never serialised or sent. */
public final class DebeziumPeer {
    private static final String USAGE = """
        usage: debezium prepare STATEDIR HOST PORT USER PASSWORD [KEY=VALUE]...
               debezium drain STATEDIR ROWS [KEY=VALUE]...
               debezium snapshot HOST PORT USER PASSWORD ROWS [KEY=VALUE]...""";
    private static final String SETTINGS = "connector.properties";
    private static final String OFFSETS = "offsets.dat";
    private static final String HISTORY = "history.dat";

    public static void main(String[] argv) {
        Logger.getLogger("").setLevel(Level.WARNING); // the binlog reader does not log through logback
        try {
            List<String> args = List.of(argv);
            String mode = args.isEmpty() ? "" : args.get(0);
            if (mode.equals("prepare") && args.size() >= 6) {
                prepare(Path.of(args.get(1)), override(settings(args.subList(2, 6)), args, 6));
            } else if (mode.equals("drain") && args.size() >= 3) {
                Path state = Path.of(args.get(1));
                count(override(savedSettings(state), args, 3), copyOf(state), Long.parseLong(args.get(2)));
            } else if (mode.equals("snapshot") && args.size() >= 6) {
                Properties conf = settings(args.subList(1, 5));
                conf.put("snapshot.mode", "initial");
                count(override(conf, args, 6), scratch(), Long.parseLong(args.get(5)));
            } else {
                System.err.println(USAGE);
                System.exit(2);
            }
            System.exit(0);
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
    }

    /** Records the schema and the binlog's end. The first heartbeat after the snapshot carries that offset. */
    private static void prepare(Path state, Properties conf) throws Exception {
        Files.createDirectories(state);
        Files.deleteIfExists(state.resolve(OFFSETS));
        Files.deleteIfExists(state.resolve(HISTORY));
        try (OutputStream out = Files.newOutputStream(state.resolve(SETTINGS))) {
            conf.store(out, null);
        }
        conf.put("heartbeat.interval.ms", "100");
        conf.put("offset.flush.interval.ms", "0");
        run(conf, state, new Meter(1), record -> record.sourceOffset().get("snapshot") == null);
    }

    private static void count(Properties conf, Path state, long rows) throws Exception {
        Meter meter = new Meter(rows);
        run(conf, state, meter, record -> record.valueSchema() != null && record.valueSchema().field("op") != null);
        Meter.hold();
    }

    /** Runs the engine until the meter has seen enough of the records that count. */
    private static void run(Properties conf, Path state, Meter meter, Predicate<SourceRecord> counts) throws Exception {
        conf.put("offset.storage.file.filename", state.resolve(OFFSETS).toString());
        conf.put("schema.history.internal.file.filename", state.resolve(HISTORY).toString());
        var ended = new CompletableFuture<Exception>();
        DebeziumEngine<RecordChangeEvent<SourceRecord>> engine = DebeziumEngine.create(ChangeEventFormat.of(Connect.class))
            .using(conf)
            .using((ok, message, cause) -> ended.complete(new IllegalStateException(message, cause)))
            .notifying((batch, committer) -> {
                if (batch.isEmpty())
                    return;
                long rows = 0;
                for (RecordChangeEvent<SourceRecord> event : batch)
                    if (counts.test(event.record()))
                        rows++;
                committer.markProcessed(batch.get(batch.size() - 1));
                committer.markBatchFinished();
                meter.add(rows);
            })
            .build();
        new Thread(engine).start();
        while (!meter.done()) {
            if (ended.isDone())
                throw ended.get();
            meter.checkProgress();
            Thread.sleep(50);
        }
        engine.close();
    }

    /** source is host, port, user, password. */
    private static Properties settings(List<String> source) throws SQLException {
        boolean mariaDb = isMariaDb(source);
        Properties conf = new Properties();
        conf.put("name", "peer");
        conf.put("topic.prefix", "peer");
        conf.put("connector.class", mariaDb ? "io.debezium.connector.mariadb.MariaDbConnector"
                                            : "io.debezium.connector.mysql.MySqlConnector");
        conf.put("database.hostname", source.get(0));
        conf.put("database.port", source.get(1));
        conf.put("database.user", source.get(2));
        conf.put("database.password", source.get(3));
        conf.put("database.server.id", "5401");
        conf.put("database.ssl.mode", mariaDb ? "disable" : "disabled");
        conf.put("driver.allowPublicKeyRetrieval", "true");
        conf.put("offset.storage", "org.apache.kafka.connect.storage.FileOffsetBackingStore");
        conf.put("schema.history.internal", "io.debezium.storage.file.history.FileSchemaHistory");
        conf.put("snapshot.mode", "no_data");
        conf.put("snapshot.max.threads", Integer.toString(Runtime.getRuntime().availableProcessors()));
        conf.put("errors.max.retries", "0");
        conf.put("include.schema.changes", "false");
        conf.put("tombstones.on.delete", "false");
        conf.put("record.processing.threads", "1"); // there is nothing to transform or convert
        conf.put("max.batch.size", "8192");
        conf.put("max.queue.size", "32768");
        conf.put("poll.interval.ms", "10");
        return conf;
    }

    private static boolean isMariaDb(List<String> source) throws SQLException {
        String url = "jdbc:mysql://" + source.get(0) + ":" + source.get(1);
        try (Connection db = DriverManager.getConnection(url, source.get(2), source.get(3))) {
            return db.getMetaData().getDatabaseProductVersion().contains("MariaDB");
        }
    }

    private static Properties savedSettings(Path state) throws IOException {
        Properties conf = new Properties();
        try (InputStream in = Files.newInputStream(state.resolve(SETTINGS))) {
            conf.load(in);
        }
        return conf;
    }

    private static Properties override(Properties conf, List<String> args, int from) {
        for (String arg : args.subList(from, args.size())) {
            String[] pair = arg.split("=", 2);
            if (pair.length != 2)
                throw new IllegalArgumentException("not KEY=VALUE: " + arg);
            conf.put(pair[0], pair[1]);
        }
        return conf;
    }

    private static Path copyOf(Path state) throws IOException {
        Path copy = scratch();
        for (String name : List.of(OFFSETS, HISTORY))
            Files.copy(state.resolve(name), copy.resolve(name));
        return copy;
    }

    /** An empty state directory that goes away with the JVM. */
    private static Path scratch() throws IOException {
        Path dir = Files.createTempDirectory("debezium-peer");
        for (Path path : List.of(dir, dir.resolve(OFFSETS), dir.resolve(HISTORY)))
            path.toFile().deleteOnExit();
        return dir;
    }
}
