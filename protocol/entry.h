/* entry.h: writes canal's Entry message straight into wire form.
 *
 * The bytes are those that protobuf-c gives for canal_entry.proto: proto2, fields in ascending
 * order, zeros and empty strings written. A span whose data is NULL leaves its field unset.
 * Every text must be valid UTF-8 already. */
#pragma once

#include "protocol/buf.h"

enum entry_type {
    ENTRY_BEGIN = 1,
    ENTRY_ROWDATA = 2,
    ENTRY_END = 3,
};

enum entry_event {
    EVENT_NONE = 0, /* unset, as on begin and end entries */
    EVENT_INSERT = 1,
    EVENT_UPDATE = 2,
    EVENT_DELETE = 3,
    EVENT_CREATE = 4,
    EVENT_ALTER = 5,
    EVENT_ERASE = 6,
    EVENT_QUERY = 7,
    EVENT_TRUNCATE = 8,
    EVENT_RENAME = 9,
    EVENT_CINDEX = 10,
    EVENT_DINDEX = 11,
    EVENT_XACOMMIT = 13,
    EVENT_XAROLLBACK = 14,
};

/* Whether the event is DDL on a table or an index. QUERY is not. */
static inline bool entry_event_is_ddl(enum entry_event event)
{
    return event >= EVENT_CREATE && event <= EVENT_DINDEX && event != EVENT_QUERY;
}

/* The position in the source that an entry comes from. It is for consumers and messages: canald
 * never resumes from it. An entry that is sent again should have the same file, offset and time_ms.
 */
struct entry_origin {
    /* logfileName and logfileOffset: MySQL's binlog file, and the event's offset in it. A source
     * without such files gives a fixed word, and a number that grows along its log: DM8 gives "dm8"
     * and the commit's SCN. */
    struct span file;
    uint64_t offset;
    uint64_t length; /* eventLength: the change's size in the source's log, or 0 */
    /* MySQL's server_id. Another source gives a number that tells its databases apart, as DM8's
     * DB_MAGIC does, or 0. */
    uint64_t server_id;
    int64_t time_ms;   /* executeTime: when the source logged it; the lag is measured from this */
    struct span gtid;  /* unset if the source has none */
    struct span props; /* header props that precede rowsCount, made by entry_add_prop */
};

enum entry_flag {
    FLAG_UNSET,
    FLAG_FALSE,
    FLAG_TRUE,
};

struct entry {
    enum entry_type type;
    enum entry_event event;
    struct entry_origin origin;
    struct span schema, table;

    uint64_t thread_id;          /* begin */
    struct span transaction_id;  /* end */
    struct span xa_type, xa_xid; /* begin, end and statements: the XA_TYPE and XA_XID props */

    enum entry_flag is_ddl; /* statements; on rows it is always written as false */
    struct span sql, ddl_schema;

    /* A ROWDATA entry holds rows if sql is unset. */
    uint64_t table_id;
    size_t row_count;
    struct span rows; /* made by entry_add_row */

    /* What the choice of topics and partitions needs and canal's Entry lacks. It is written as the
     * first field, which the queue's encoder cuts off. See entry_add_absent and entry_add_emptied.
     */
    struct span routing;
};

struct entry_sizes {
    size_t whole; /* as a member of Messages.messages: tag, length and Entry */
    size_t entry, header, store_value;
};

/* Returns sizes->whole. */
size_t entry_measure(const struct entry *e, struct entry_sizes *sizes);
/* Writes exactly sizes->whole bytes, so that entries side by side are the body of a batch. */
void entry_write(const struct entry *e, const struct entry_sizes *sizes, uint8_t *to);
void entry_add_prop(struct buf *props, const char *key, struct span value);
/* Notes that a statement removes rows of that table: some, or all. */
void entry_add_emptied(struct buf *routing, const char *schema, const char *table);

struct entry_column {
    const char *name;
    /* mysqlType: the type as the source's own database writes it, such as DM8's VARCHAR2(20). It is
     * not translated into one of MySQL's. */
    const char *type;
    unsigned index; /* among the table's columns, from 0 */
    bool key;
    bool hidden; /* no row has it: the caller gives each of its values as VALUE_ABSENT */
    /* sqlType: the nearest java.sql.Types number, whatever the database. They are enum jdbc_type in
     * server/schema/type.h. */
    int sql_type;
    int sql_type_null;     /* sqlType of a NULL */
    int sql_type_promoted; /* sqlType of a VALUE_PROMOTED */
};

/* What all rows of a table share, encoded once. */
struct entry_layout;
/* Copies columns. */
struct entry_layout *entry_layout_new(const struct entry_column *columns, size_t count);
void entry_layout_free(struct entry_layout *layout);
/* Says that only a setting such as binlog_row_image=MINIMAL can leave that column out of a row. */
void entry_layout_set_required(struct entry_layout *layout, size_t column);

enum value_state {
    VALUE_ABSENT, /* the column is left out of the image */
    VALUE_NULL,
    VALUE_PRESENT,
    VALUE_PROMOTED, /* present: an unsigned integer with its top bit set */
};

struct entry_value {
    struct span text;
    enum value_state state;
    bool updated;
};

/* Sets `updated` in after by canal's rule: true unless before has the column with the same text
 * and nullness. before may be NULL. */
void entry_mark_updated(const struct entry_value *before, struct entry_value *after, size_t count);
/* Appends one RowData. Each image is NULL or has one value for each column of the layout.
 * `updated` is taken from the after image, and written as false in the before image. */
void entry_add_row(struct buf *rows, const struct entry_layout *layout,
                   const struct entry_value *before, const struct entry_value *after);
/* Appends a RowData that view_rows has given. */
void entry_add_encoded_row(struct buf *rows, struct span row);
/* Notes as ROUTING_ABSENT each column that the row's first image lacks and that is not hidden, and
 * also as ROUTING_UNLOGGED if it is required and the second image lacks it too. */
void entry_add_absent(struct buf *routing, const struct entry_layout *layout,
                      const struct entry_value *before, const struct entry_value *after);
