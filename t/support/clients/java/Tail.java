import com.alibaba.otter.canal.client.CanalConnector;
import com.alibaba.otter.canal.client.CanalConnectors;
import com.alibaba.otter.canal.protocol.CanalEntry.Column;
import com.alibaba.otter.canal.protocol.CanalEntry.Entry;
import com.alibaba.otter.canal.protocol.CanalEntry.EntryType;
import com.alibaba.otter.canal.protocol.CanalEntry.Header;
import com.alibaba.otter.canal.protocol.CanalEntry.RowChange;
import com.alibaba.otter.canal.protocol.CanalEntry.RowData;
import com.alibaba.otter.canal.protocol.Message;
import java.io.IOException;
import java.io.PrintStream;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.List;

/**
 * The usual consumer loop on canal's own Java client, old or new. It prints each entry, and ends
 * with the transaction that brings the count of rows to ROWS.
 *
 * <p>Usage: Tail PORT DESTINATION FILTER ROWS USER PASSWORD
 */
public final class Tail {
    private static final PrintStream OUT =
            new PrintStream(System.out, true, StandardCharsets.UTF_8);

    private long rows;
    private boolean inTransaction;

    private Tail() {}

    public static void main(String[] args) throws IOException, InterruptedException {
        InetSocketAddress address = new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0]));
        CanalConnector connector =
                CanalConnectors.newSingleConnector(address, args[1], args[4], args[5]);
        connector.connect();
        connector.subscribe(args[2]);
        connector.rollback();
        new Tail().consume(connector, Long.parseLong(args[3]));
        connector.disconnect();
    }

    private void consume(CanalConnector connector, long wanted)
            throws IOException, InterruptedException {
        boolean idled = false;
        while (true) {
            Message message = connector.getWithoutAck(1000);
            for (Entry entry : message.getEntries()) {
                print(entry);
            }
            connector.ack(message.getId());
            if (message.getId() != -1) {
                continue;
            }
            if (rows >= wanted && !inTransaction) {
                return;
            }
            if (!idled) {
                System.err.println("idle");
                idled = true;
            }
            Thread.sleep(20);
        }
    }

    private void print(Entry entry) throws IOException {
        if (entry.getEntryType() != EntryType.ROWDATA) {
            inTransaction = entry.getEntryType() == EntryType.TRANSACTIONBEGIN;
            OUT.println(entry.getEntryType());
            return;
        }
        Header header = entry.getHeader();
        RowChange change = RowChange.parseFrom(entry.getStoreValue());
        String table = header.getSchemaName() + "." + header.getTableName();
        OUT.println(change.getEventType() + " " + table);
        if (change.getIsDdl()) {
            OUT.println("  sql " + change.getSql());
        }
        for (RowData row : change.getRowDatasList()) {
            print("before", row.getBeforeColumnsList());
            print("after", row.getAfterColumnsList());
            rows++;
        }
    }

    private static void print(String side, List<Column> columns) {
        if (columns.isEmpty()) {
            return;
        }
        StringBuilder line = new StringBuilder("  " + side);
        for (Column column : columns) {
            line.append(' ').append(column.getName());
            line.append(column.getIsKey() ? "!" : "").append(column.getUpdated() ? "*" : "");
            line.append(column.getIsNull() ? "=NULL" : "='" + column.getValue() + "'");
        }
        OUT.println(line);
    }
}
