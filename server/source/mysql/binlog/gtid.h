/* gtid.h: global transaction ids and sets of them, in MySQL's form or MariaDB's.
 *
 * MySQL's set is ranges of numbers for each server UUID and tag: "uuid:1-5:7:tag:1,uuid:1-9".
 * MariaDB's is the last id of each domain, which stands for all before it: "0-1-42,1-3-7". */
#pragma once

#include "source/mysql/binlog/event.h"

/* The scope within which GTIDs are numbered: MySQL's UUID and tag, or MariaDB's domain. */
struct mysql_gtid_origin {
    uint8_t uuid[16];
    char tag[36];    /* padded with zeros */
    uint32_t domain; /* MariaDB; the rest is then zero */
};

struct mysql_gtid {
    struct mysql_gtid_origin origin;
    uint32_t server_id;                /* MariaDB */
    uint64_t number;                   /* 0: the transaction has no id */
    uint64_t last_committed, sequence; /* MySQL's logical clock */
    uint64_t commit_us; /* when this server committed it; 0 on MariaDB and before MySQL 8 */
};

/* Reads any of the four kinds of GTID event. Returns false if it is malformed. */
MUST_CHECK bool mysql_gtid_read(const struct binlog_event *event, struct mysql_gtid *out);
/* Returns false unless uuid is that of a MySQL server. */
MUST_CHECK bool mysql_gtid_parse_origin(const char *uuid, struct mysql_gtid_origin *out);
void mysql_gtid_add_text(struct buf *text, const struct mysql_gtid *id, bool mariadb);

struct mysql_gtids;
/* Returns NULL if text is not a set of that form. Blanks and newlines are ignored. */
struct mysql_gtids *mysql_gtids_parse(const char *text, bool mariadb);
struct mysql_gtids *mysql_gtids_copy(const struct mysql_gtids *set);
void mysql_gtids_free(struct mysql_gtids *set);
bool mysql_gtids_are_mariadb(const struct mysql_gtids *set);

bool mysql_gtids_has(const struct mysql_gtids *set, const struct mysql_gtid *id);
void mysql_gtids_add(struct mysql_gtids *set, const struct mysql_gtid *id);
/* Adds id only if it continues the range that grew last, as most do, and returns whether it did. */
bool mysql_gtids_add_next(struct mysql_gtids *set, const struct mysql_gtid *id);
void mysql_gtids_add_all(struct mysql_gtids *set, const struct mysql_gtids *more);
/* Adds the part of from that has that origin. */
void mysql_gtids_add_origin(struct mysql_gtids *set, const struct mysql_gtids *from,
                            const struct mysql_gtid_origin *origin);
/* Adds the GTIDs of a PREVIOUS_GTIDS or GTID_LIST event. Returns false if it is malformed. */
MUST_CHECK bool mysql_gtids_add_listed(struct mysql_gtids *set, const struct binlog_event *event);
/* Followed by a zero byte, and valid until the set changes. */
struct span mysql_gtids_text(struct mysql_gtids *set);
/* Appends MySQL's binary form. */
void mysql_gtids_encode(const struct mysql_gtids *set, struct buf *out);
/* Returns the part of required that set lacks; on MariaDB, the last id of each domain in question.
 * The caller frees it. */
struct mysql_gtids *mysql_gtids_lacking(const struct mysql_gtids *set,
                                        const struct mysql_gtids *required);
/* Whether set includes all of required. */
bool mysql_gtids_contain(const struct mysql_gtids *set, const struct mysql_gtids *required);
