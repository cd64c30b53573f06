import com.alibaba.otter.canal.client.CanalConnectors;
import com.alibaba.otter.canal.client.impl.ClusterCanalConnector;
import com.alibaba.otter.canal.protocol.CanalEntry.Entry;
import com.alibaba.otter.canal.protocol.Message;
import java.io.File;
import java.util.Base64;

/**
 * The usual consumer loop on canal's cluster connector, old or new, until it is killed. Before it
 * acknowledges a batch it prints a line: "batch", the monotonic time in nanoseconds, the number of
 * the connection, the batch's id, and each entry in Base64.
 *
 * <p>Usage: Follow ZOOKEEPER DESTINATION [TIMEOUT-MS], which also hastens the connector's retries
 *
 * <p>Once the file that the property hold.file names exists, the connection that is open at that
 * time acknowledges nothing more. Later connections do.
 */
public final class Follow {
    private static Object connection;
    private static int connections;
    private static int heldConnection;

    private Follow() {}

    public static void main(String[] args) throws InterruptedException {
        ClusterCanalConnector connector =
                (ClusterCanalConnector) CanalConnectors.newClusterConnector(args[0], args[1], "", "");
        if (args.length > 2) {
            connector.setSoTimeout(Integer.parseInt(args[2]));
            connector.setRetryInterval(50);
        }
        while (true) {
            try {
                connector.connect();
                connector.subscribe("");
                System.out.println("subscribed");
                consume(connector);
            } catch (RuntimeException e) {
                System.out.println("failed: " + e);
                connector.disconnect();
                Thread.sleep(50);
            }
        }
    }

    private static void consume(ClusterCanalConnector connector) throws InterruptedException {
        while (true) {
            Message message = connector.getWithoutAck(4);
            if (message.getId() == -1) {
                Thread.sleep(10);
                continue;
            }
            if (connector.getCurrentConnector() != connection) {
                connection = connector.getCurrentConnector();
                connections++;
            }
            if (heldConnection == 0 && new File(System.getProperty("hold.file", "")).exists()) {
                heldConnection = connections;
            }
            StringBuilder line = new StringBuilder("batch ").append(System.nanoTime());
            line.append(' ').append(connections).append(' ').append(message.getId());
            for (Entry entry : message.getEntries()) {
                line.append(' ').append(Base64.getEncoder().encodeToString(entry.toByteArray()));
            }
            System.out.println(line);
            if (connections != heldConnection) {
                connector.ack(message.getId());
            }
        }
    }
}
