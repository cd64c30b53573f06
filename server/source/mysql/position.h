/* position.h: a point between two transactions of a MySQL or MariaDB server. */
#pragma once

#include "source/mysql/binlog/dump.h"
#include "source/source.h"

/* How many RESET statements of any kind a server has run since it was started. */
struct mysql_reset_count {
    uint32_t booted; /* when it was started; 0 if nothing is known */
    uint64_t count;
};

/* The part of a position's text that changes once a second, and the values that it shows. */
struct mysql_position_times {
    uint32_t time;
    struct binlog_last_rows rows;
    struct buf text;
};

/* A zeroed one is empty. */
struct mysql_position {
    char server[48];           /* the identity of the server that place belongs to */
    struct binlog_pos pos;     /* has no file just after a change of server */
    uint32_t created;          /* when that file was begun, which tells it from a later namesake */
    uint32_t time;             /* of the last event before it */
    struct mysql_gtids *gtids; /* of everything before it, or NULL if the server has none */
    bool by_gtid;              /* transactions after place may be in gtids, so only gtids counts */
    bool standby;              /* the server is the one at standby.address */
    bool fresh;                /* the schema history is yet to be read */
    /* A start set may hold transactions that were logged after the first that it lacks. They are
     * not delivered, but the history needs their DDL. Until the last of them has been read, this is
     * the part of gtids that has been; else it is NULL. */
    struct mysql_gtids *followed;
    /* The part of gtids that another server must have for reading to go on there: of each origin,
     * all up to the last transaction that gave an entry. NULL stands for the whole of gtids. */
    struct mysql_gtids *needed;

    /* What shows later that the log is still the same, and that nothing has bypassed it. */
    struct binlog_last_event last_event; /* before place, in its file */
    struct binlog_last_rows last_rows;   /* before place; stored only where there are no GTIDs */
    struct mysql_reset_count resets;     /* as of the last connect */
    /* How far the server had applied its primaries' logs at the last connect, as a comma list.
     * NULL if it logs what it applies. */
    char *applied;
    struct buf prepared; /* the XA transactions before place that are undecided, oldest first */

    struct buf text;
    size_t fixed; /* how much of text stays the same within a file; 0 if that is out of date */
    struct mysql_position_times times;
};

/* Fails, and stops the instance, if text is not a position. */
MUST_CHECK bool mysql_position_parse(struct mysql_position *p, const char *text, struct error *err);
/* Valid until the next call. After a change to server, place.file, born, resets, applied or a
 * flag, set p->fixed to 0 first. */
struct span mysql_position_text(struct mysql_position *p);
void mysql_position_clear(struct mysql_position *p);
/* Counts a transaction as read. Returns whether it is to be delivered. */
bool mysql_position_add_read(struct mysql_position *p, const struct mysql_gtid *id);
/* Notes that the transaction last passed gave an entry. */
void mysql_position_add_needed(struct mysql_position *p, const struct mysql_gtid *id);
/* Moves p to where the dump stands, between two transactions. concluded says that one has just
 * ended there. Returns whether p has changed. */
bool mysql_position_move(struct mysql_position *p, const struct binlog_dump_state *dump,
                         bool concluded);
/* Note that an XA transaction was prepared in that file, or that it was committed or rolled back.
 */
void mysql_position_add_prepared(struct mysql_position *p, struct span xid, const char *file);
void mysql_position_drop_prepared(struct mysql_position *p, struct span xid);
/* The number of the file with the oldest undecided XA transaction, or 0 if there is none. */
uint64_t mysql_position_oldest_prepared(const struct mysql_position *p);
/* Takes over set, which is what the log holds before p->place. */
void mysql_position_follow(struct mysql_position *p, struct mysql_gtids *set);
/* The transactions that a dump by GTID may leave out. */
static inline struct mysql_gtids *mysql_position_read_set(const struct mysql_position *p)
{
    return p->followed ? p->followed : p->gtids;
}
/* Whether p has GTIDs that the server can go on from. */
static inline bool mysql_position_has_gtids_of(const struct mysql_position *p,
                                               const struct mysql_server_info *server)
{
    return p->gtids && server->has_gtids && mysql_gtids_are_mariadb(p->gtids) == server->mariadb;
}
/* For a message: the GTID set if it decides, else FILE:OFFSET. Valid until p is next used. */
const char *mysql_position_describe(struct mysql_position *p);

/* For source_ops.compare. Positions in one server's binlog compare by file and offset, and those of
 * two servers by their GTID sets. */
enum position_order mysql_position_compare(const char *a, const char *b);
/* For source_ops.shorten_position: FILE:OFFSET, the local time, and the GTID set. */
bool mysql_position_shorten(const char *position, struct buf *text);
