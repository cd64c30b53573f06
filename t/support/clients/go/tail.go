// The usual consumer loop on canal-go. It prints what ../java/Tail.java prints.
//
// Usage: tail PORT DESTINATION FILTER ROWS USER PASSWORD
package main

import (
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/Q1mi/canal-go/client"
	protocol "github.com/Q1mi/canal-go/protocol/entry"
	"google.golang.org/protobuf/proto"
)

// As in the client's own sample.
const readTimeoutMs, idleTimeoutMs = 60 * 1000, 60 * 60 * 1000

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func number(text string) int {
	n, err := strconv.Atoi(text)
	check(err)
	return n
}

func printColumns(side string, columns []*protocol.Column) {
	if len(columns) == 0 {
		return
	}
	line := "  " + side
	for _, column := range columns {
		line += " " + column.GetName()
		if column.GetIsKey() {
			line += "!"
		}
		if column.GetUpdated() {
			line += "*"
		}
		if column.GetIsNull() {
			line += "=NULL"
		} else {
			line += "='" + column.GetValue() + "'"
		}
	}
	fmt.Println(line)
}

// printChange prints a ROWDATA entry, and returns the number of its rows.
func printChange(entry *protocol.Entry) int {
	var change protocol.RowChange
	check(proto.Unmarshal(entry.GetStoreValue(), &change))
	header := entry.GetHeader()
	fmt.Println(change.GetEventType(), header.GetSchemaName()+"."+header.GetTableName())
	if change.GetIsDdl() {
		fmt.Println("  sql", change.GetSql())
	}
	for _, row := range change.GetRowDatas() {
		printColumns("before", row.GetBeforeColumns())
		printColumns("after", row.GetAfterColumns())
	}
	return len(change.GetRowDatas())
}

func consume(connector *client.SimpleCanalConnector, wanted int) {
	rows, inTransaction, idled := 0, false, false
	for {
		message, err := connector.GetWithOutAck(1000, nil, nil)
		check(err)
		for _, entry := range message.Entries {
			if kind := entry.GetEntryType(); kind == protocol.EntryType_ROWDATA {
				rows += printChange(entry)
			} else {
				inTransaction = kind == protocol.EntryType_TRANSACTIONBEGIN
				fmt.Println(kind)
			}
		}
		check(connector.Ack(message.Id))
		if len(message.Entries) > 0 {
			continue
		}
		if rows >= wanted && !inTransaction {
			return
		}
		if !idled {
			fmt.Fprintln(os.Stderr, "idle")
			idled = true
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func main() {
	port, destination, filter := number(os.Args[1]), os.Args[2], os.Args[3]
	rows, user, password := number(os.Args[4]), os.Args[5], os.Args[6]
	connector := client.NewSimpleCanalConnector(
		"127.0.0.1", port, user, password, destination, readTimeoutMs, idleTimeoutMs)
	check(connector.Connect())
	check(connector.Subscribe(filter))
	consume(connector, rows)
	check(connector.DisConnection())
}
