/* gtid.h: global transaction ids and sets of them, in MySQL's form or MariaDB's.
 *
 * MySQL's set is ranges of numbers for each server UUID and tag: "uuid:1-5:7:tag:1,uuid:1-9".
 * MariaDB's is the last id of each domain, which stands for all before it: "0-1-42,1-3-7". */
#pragma once

#include "source/mysql/binlog/event.h"

/* What a GTID's numbers count within. */
struct gtid_origin {
    uint8_t uuid[16];
    char tag[36];    /* padded with zeros */
    uint32_t domain; /* MariaDB; the rest is then zero */
};

struct gtid {
    struct gtid_origin origin;
    uint32_t server_id;                /* MariaDB */
    uint64_t number;                   /* 0: the transaction has no id */
    uint64_t last_committed, sequence; /* MySQL's logical clock */
    uint64_t commit_us; /* when this server committed it; 0 on MariaDB and before MySQL 8 */
};

/* Reads any of the four kinds of GTID event. */
MUST_CHECK bool gtid_read(const struct log_event *event, struct gtid *out);
/* Fails unless uuid is that of a MySQL server. */
MUST_CHECK bool gtid_parse_origin(const char *uuid, struct gtid_origin *out);
void gtid_add_text(struct buf *text, const struct gtid *id, bool mariadb);

struct gtids;
/* Returns NULL if text is not a set of that form. Blanks and newlines are ignored. */
struct gtids *gtids_parse(const char *text, bool mariadb);
struct gtids *gtids_copy(const struct gtids *set);
void gtids_free(struct gtids *set);
bool gtids_are_mariadb(const struct gtids *set);

bool gtids_has(const struct gtids *set, const struct gtid *id);
void gtids_add(struct gtids *set, const struct gtid *id);
/* Adds id only if it continues the range that grew last, as most do, and returns whether it did. */
bool gtids_add_next(struct gtids *set, const struct gtid *id);
void gtids_add_all(struct gtids *set, const struct gtids *more);
/* Adds the part of from that has that origin. */
void gtids_add_origin(struct gtids *set, const struct gtids *from,
                      const struct gtid_origin *origin);
/* Adds what a PREVIOUS_GTIDS or GTID_LIST event holds. */
MUST_CHECK bool gtids_add_listed(struct gtids *set, const struct log_event *event);
/* Followed by a zero byte, and valid until the set changes. */
struct span gtids_text(struct gtids *set);
/* Appends MySQL's binary form. */
void gtids_encode(const struct gtids *set, struct buf *out);
/* Returns the part of wanted that set lacks; on MariaDB, the last id of each domain in question. */
struct gtids *gtids_lacking(const struct gtids *set, const struct gtids *wanted);
/* Whether gtids_lacking would be empty. */
bool gtids_contain(const struct gtids *set, const struct gtids *wanted);
