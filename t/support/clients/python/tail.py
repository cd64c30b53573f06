"""The usual consumer loop on canal-python. It prints what ../java/Tail.java prints.

Usage: tail.py PORT DESTINATION FILTER ROWS USER PASSWORD
"""

import contextlib
import sys
import time

from canal.client import Client
from canal.protocol import EntryProtocol_pb2 as protocol


def describe_column(column):
    marks = "!" * column.isKey + "*" * column.updated
    value = "NULL" if column.isNull else f"'{column.value}'"
    return f"{column.name}{marks}={value}"


def print_change(entry):
    """Prints a ROWDATA entry, and returns the number of its rows."""
    change = protocol.RowChange.FromString(entry.storeValue)
    table = f"{entry.header.schemaName}.{entry.header.tableName}"
    print(protocol.EventType.Name(change.eventType), table)
    if change.isDdl:
        print("  sql", change.sql)
    for row in change.rowDatas:
        for side in "before", "after":
            if columns := getattr(row, side + "Columns"):
                print(" ", side, *map(describe_column, columns))
    return len(change.rowDatas)


def consume(client, wanted):
    rows, in_transaction, idled = 0, False, False
    while True:
        message = client.get_without_ack(1000)
        for entry in message["entries"]:
            if entry.entryType == protocol.ROWDATA:
                rows += print_change(entry)
            else:
                in_transaction = entry.entryType == protocol.TRANSACTIONBEGIN
                print(protocol.EntryType.Name(entry.entryType))
        client.ack(message["id"])
        if message["entries"]:
            continue
        if rows >= wanted and not in_transaction:
            return
        if not idled:
            print("idle", file=sys.stderr, flush=True)
            idled = True
        time.sleep(0.02)


def main(port, destination, table_filter, rows, user, password):
    sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
    client = Client()
    # The client reports each of these steps on standard output.
    with contextlib.redirect_stdout(sys.stderr):
        client.connect("127.0.0.1", int(port))
        client.check_valid(user.encode(), password.encode())
        client.subscribe(b"1001", destination.encode(), table_filter.encode())
    client.rollback(0)
    consume(client, int(rows))
    client.disconnect()


if __name__ == "__main__":
    main(*sys.argv[1:])
