/* position.h: a point between two transactions in the binlog of a MySQL or MariaDB server, and its
 * text form, which is stored as the cursor. The words of that text never change. */
#pragma once

#include "source/mysql/binlog/dump.h"
#include "source/source.h"

/* How many RESET statements of any kind a server has run since it was started. */
struct mysql_reset_count {
    uint32_t booted; /* when the server was started; 0 if nothing is known */
    uint64_t count;
};

/* The part of a position's text that changes once a second, and the values that it shows. */
struct mysql_position_times {
    uint32_t time;
    struct binlog_last_rows rows;
    struct buf text;
};

/* A zeroed position is empty. */
struct mysql_position {
    char server[48];           /* the identity of the server that pos belongs to */
    struct binlog_pos pos;     /* has no file just after a change of server */
    uint32_t created;          /* when pos.file was created: a later file may get its name */
    uint32_t time;             /* of the last event before pos */
    struct mysql_gtids *gtids; /* of everything before pos, or NULL if the server has none */
    bool by_gtid;              /* gtids may have transactions after pos, so only gtids counts */
    bool standby;              /* the server is the one at standby.address */
    bool fresh;                /* the initial schema load is still to be done */
    /* The GTID set of a start may include transactions that were logged after the first that it
     * lacks. They are not delivered, but the history needs their DDL. Until the last of them has
     * been read, this is the part of gtids that has been read; afterwards it is NULL. */
    struct mysql_gtids *followed;
    /* The part of gtids that another server must have for reading to go on there: of each origin,
     * all up to the last transaction that gave an entry. NULL stands for the whole of gtids. */
    struct mysql_gtids *needed;

    /* Evidence by which continuity.c and preflight/unlogged.c tell later that the binlog is still
     * the same, and that no change has bypassed it. */
    struct binlog_last_event last_event; /* before pos, in its file */
    struct binlog_last_rows last_rows;   /* before pos; stored only where there are no GTIDs */
    struct mysql_reset_count resets;     /* as of the last connect */
    /* How far the server had applied its primaries' binlogs at the last connect, as a comma list.
     * NULL if the server logs what it applies. */
    char *applied;
    struct buf prepared; /* the XA transactions that are undecided at pos, oldest first */

    /* The text is needed for every transaction, so its parts are cached. */
    struct buf text;
    size_t fixed_size; /* how much of text stays the same within a file; 0 if it is outdated */
    struct mysql_position_times times;
};

/* Fails with a fatal error if text is not a position. */
MUST_CHECK bool mysql_position_parse(struct mysql_position *p, const char *text, struct error *err);
/* The text form, valid until the next call. After a change to server, pos.file, created, resets,
 * applied or a flag, set p->fixed_size to 0 first. */
struct span mysql_position_text(struct mysql_position *p);
void mysql_position_clear(struct mysql_position *p);
/* Adds the transaction id to those that have been read. Returns whether it is to be delivered. */
bool mysql_position_add_read(struct mysql_position *p, const struct mysql_gtid *id);
/* Notes that the transaction id, which has just been read, gave an entry. */
void mysql_position_add_needed(struct mysql_position *p, const struct mysql_gtid *id);
/* Moves p to where the dump stands, between two transactions. after_txn says that one has just
 * ended there. Returns whether p has changed. */
bool mysql_position_move(struct mysql_position *p, const struct binlog_dump_state *dump,
                         bool after_txn);
/* These note that xid was prepared in file, and that it was committed or rolled back. */
void mysql_position_add_prepared(struct mysql_position *p, struct span xid, const char *file);
void mysql_position_drop_prepared(struct mysql_position *p, struct span xid);
/* The number of the file with the oldest undecided XA transaction, or 0 if there is none. */
uint64_t mysql_position_oldest_prepared(const struct mysql_position *p);
/* Sets p->followed from set, the GTIDs that the binlog has before p->pos. Takes ownership of
 * set. */
void mysql_position_follow(struct mysql_position *p, struct mysql_gtids *set);
/* The transactions that a dump by GTID may leave out. */
static inline struct mysql_gtids *mysql_position_read_set(const struct mysql_position *p)
{
    return p->followed ? p->followed : p->gtids;
}
/* Whether p was read from the server of s. */
static inline bool mysql_position_is_from(const struct mysql_position *p,
                                          const struct mysql_session *s)
{
    return strcmp(p->server, mysql_session_server(s)->identity) == 0;
}
/* Whether p has GTIDs that the server can go on from. */
static inline bool mysql_position_has_gtids_of(const struct mysql_position *p,
                                               const struct mysql_server_info *server)
{
    return p->gtids && server->has_gtids && mysql_gtids_are_mariadb(p->gtids) == server->mariadb;
}
/* For a message: the GTID set if p->by_gtid, else FILE:OFFSET. Valid until p is next used. */
const char *mysql_position_describe(struct mysql_position *p);

/* For source_ops.compare. Positions in one server's binlog compare by file and offset, and those of
 * two servers by their GTID sets. */
enum position_order mysql_position_compare(const char *a, const char *b);
enum position_order mysql_position_compare_gtids(struct mysql_gtids *a, struct mysql_gtids *b);
/* For source_ops.shorten_position: FILE:OFFSET, the local time, and the GTID set. */
bool mysql_position_shorten(const char *position, struct buf *text);
