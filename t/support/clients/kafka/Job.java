// Runs the Flink SQL script on standard input, in a local cluster. For each SELECT, whose sources
// must be bounded, it prints "result" and then the rows that stand at the end, with tabs in them.
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

public class Job {
    static void select(TableEnvironment flink, String query) {
        List<String> standing = new ArrayList<>();
        flink.executeSql(query).collect().forEachRemaining((Row row) -> {
            StringJoiner text = new StringJoiner("\t");
            for (int i = 0; i < row.getArity(); i++)
                text.add(String.valueOf(row.getField(i)));
            if (row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER)
                standing.add(text.toString());
            else
                standing.remove(text.toString());
        });
        System.out.println("result");
        standing.forEach(System.out::println);
    }

    public static void main(String[] args) throws Exception {
        Configuration c = new Configuration();
        for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address",
                                  "jobmanager.bind-host", "taskmanager.host",
                                  "taskmanager.bind-host"))
            c.setString(key, "127.0.0.1");
        c.setString("parallelism.default", "2");
        TableEnvironment flink = TableEnvironment.create(
            EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(c).build());
        for (String text : new String(System.in.readAllBytes(), StandardCharsets.UTF_8).split(";")) {
            String statement = text.strip();
            if (statement.startsWith("SET"))
                flink.getConfig().set(statement.split("'")[1], statement.split("'")[3]);
            else if (statement.startsWith("SELECT"))
                select(flink, statement);
            else if (!statement.isEmpty())
                flink.executeSql(statement);
        }
        System.exit(0);
    }
}
