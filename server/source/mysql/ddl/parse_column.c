#include "source/mysql/ddl/parse_column.h"

#include "protocol/alloc.h"

void mysql_ddl_add_clause(struct mysql_ddl *p, struct mysql_clause clause)
{
    p->clauses = xrealloc(p->clauses, p->clause_count + 1, sizeof *p->clauses);
    p->clauses[p->clause_count++] = clause;
}

static bool at_element_end(struct mysql_lexer *l)
{
    return l->at.kind == MYSQL_TOKEN_END ||
           mysql_lexer_sees(l, ",|)|;|PARTITION BY|REMOVE PARTITIONING");
}

void mysql_parse_skip_element(struct mysql_lexer *l)
{
    while (!at_element_end(l))
        mysql_lexer_skip(l);
}

/* Skips the rest of CASE ... END, or of an ODBC escape. */
static void skip_nested(struct mysql_lexer *l, const char *opening, const char *closing)
{
    for (size_t depth = 1; depth > 0 && !l->at.error;) {
        if (mysql_lexer_accept(l, opening))
            depth++;
        else if (mysql_lexer_accept(l, closing))
            depth--;
        else
            mysql_lexer_skip(l);
    }
}

/* Skips a literal, a name, a call or an expression in parentheses. */
static void skip_value(struct mysql_lexer *l)
{
    while (mysql_lexer_accept(l, "-|+|@|NEXT VALUE FOR|PREVIOUS VALUE FOR|\\"))
        continue;
    if (at_element_end(l)) {
        mysql_lexer_fail(l);
    } else if (mysql_lexer_accept(l, "CASE")) {
        skip_nested(l, "CASE", "END");
    } else if (mysql_lexer_accept(l, "{")) {
        skip_nested(l, "{", "}");
    } else {
        bool introducer = l->at.kind == MYSQL_TOKEN_WORD && l->at.text.data[0] == '_';
        mysql_lexer_skip(l);
        if (introducer && l->at.kind == MYSQL_TOKEN_WORD && l->at.text.data[0] == '0')
            mysql_lexer_next(l);
        else if (introducer)
            mysql_lexer_accept(l, "X|B");
        while (mysql_lexer_accept(l, "."))
            mysql_lexer_name(l);
        while (l->at.kind == MYSQL_TOKEN_STRING || mysql_lexer_sees(l, "("))
            mysql_lexer_skip(l);
    }
}

bool mysql_parse_assignment(struct mysql_lexer *l)
{
    const struct mysql_lexer_state start = l->at;
    bool named = mysql_lexer_sees_name(l);
    mysql_lexer_next(l);
    if (!named || !mysql_lexer_accept(l, "=")) {
        l->at = start;
        return false;
    }
    skip_value(l);
    return true;
}

/* Reads "(name, ...)" into a list that the lexer owns. */
static struct span parse_names(struct mysql_lexer *l)
{
    struct buf names = { 0 };
    mysql_lexer_expect(l, "(");
    do {
        name_list_add(&names, mysql_lexer_name(l));
        while (l->at.kind != MYSQL_TOKEN_END && !mysql_lexer_sees(l, ",|)"))
            mysql_lexer_skip(l);
    } while (mysql_lexer_accept(l, ","));
    mysql_lexer_expect(l, ")");
    mysql_lexer_own(l, names.data);
    return buf_span(&names);
}

/* Reads what follows REFERENCES. */
static void parse_reference(struct mysql_lexer *l, struct mysql_foreign_key *key)
{
    key->parent = mysql_lexer_table_name(l, NULL);
    if (mysql_lexer_sees(l, "("))
        key->parent_columns = parse_names(l);
    else if (l->syntax.mariadb)
        key->parent_columns = key->columns;
    mysql_lexer_accept(l, "MATCH FULL|MATCH PARTIAL|MATCH SIMPLE");
    while (mysql_lexer_sees(l, "ON DELETE|ON UPDATE")) {
        enum mysql_fk_action *action =
            mysql_lexer_sees(l, "ON DELETE") ? &key->on_delete : &key->on_update;
        mysql_lexer_accept(l, "ON DELETE|ON UPDATE");
        if (mysql_lexer_accept(l, "CASCADE"))
            *action = MYSQL_FK_CASCADE;
        else if (mysql_lexer_accept(l, "SET NULL"))
            *action = MYSQL_FK_SET_NULL;
        else if (!mysql_lexer_accept(l, "RESTRICT|SET DEFAULT|NO ACTION"))
            skip_value(l); /* the column's own ON UPDATE */
    }
}

static void add_foreign_key(struct mysql_ddl *p, struct mysql_foreign_key key)
{
    p->foreign_keys = xrealloc(p->foreign_keys, p->foreign_key_count + 1, sizeof key);
    p->foreign_keys[p->foreign_key_count++] = key;
}

/* Older servers accept REFERENCES among a column's attributes, and ignore it. */
static void parse_inline_reference(struct mysql_ddl *p, const char *column, const char *name)
{
    const struct mysql_syntax *d = &p->lexer.syntax;
    struct mysql_foreign_key key = { .name = name,
                                     .columns = { (const uint8_t *)column, strlen(column) + 1 } };
    parse_reference(&p->lexer, &key);
    if (d->version >= (d->mariadb ? 100500 : 90000))
        add_foreign_key(p, key);
}

/* Reads what follows FOREIGN KEY. The name there is that of the key's index, and on some servers
 * also that of the key. */
static void parse_foreign_key(struct mysql_ddl *p, const char *constraint, bool qualified)
{
    struct mysql_lexer *l = &p->lexer;
    const struct mysql_syntax *d = &l->syntax;
    struct mysql_foreign_key key = { .name = constraint,
                                     .conditional = mysql_lexer_accept(l, "IF NOT EXISTS") };
    const char *index = mysql_lexer_sees(l, "(") ? NULL : mysql_lexer_member_name(l);
    if (!key.name && (d->mariadb || (d->version >= 80000 && d->version < 80016)))
        key.name = index;
    /* These servers use the index's name if they add the key without copying the table. */
    if (key.name && p->verb == MYSQL_DDL_ALTER && (d->mariadb || d->version < 80000))
        key.alias = index;
    /* Where InnoDB in 5.7 parses the text itself, it ignores a qualified name. */
    if (qualified && !d->mariadb) {
        key.alias = key.name;
        key.name = NULL;
    }
    key.columns = parse_names(l);
    mysql_lexer_expect(l, "REFERENCES");
    parse_reference(l, &key);
    add_foreign_key(p, key);
}

/* Skips an attribute that does not affect the format of rows. Returns false if none is next. */
static bool skip_other_attribute(struct mysql_lexer *l)
{
    if (mysql_lexer_accept(l, "COMMENT")) {
        mysql_lexer_string(l);
    } else if (mysql_lexer_accept(l, "DEFAULT|ON UPDATE|CHECK|SRID|COLUMN_FORMAT|STORAGE")) {
        skip_value(l);
    } else if (!mysql_lexer_accept(l,
                                   "VIRTUAL|STORED|PERSISTENT|ENFORCED|NOT ENFORCED|NOT SECONDARY|"
                                   "GENERATED ALWAYS|WITHOUT SYSTEM VERSIONING") &&
               !mysql_parse_assignment(l)) {
        if (!mysql_lexer_accept(l, "ENGINE_ATTRIBUTE|SECONDARY_ENGINE_ATTRIBUTE"))
            return false;
        mysql_lexer_string(l);
    }
    return true;
}

struct inline_keys {
    bool primary, unique;
};

static bool accept_attribute(struct mysql_ddl *p, struct mysql_clause *column,
                             struct inline_keys *keys)
{
    struct mysql_lexer *l = &p->lexer;
    if (mysql_lexer_accept(l, "NOT NULL ENABLE|NOT NULL|AUTO_INCREMENT")) {
        column->nullability = MYSQL_NULL_FORBIDDEN;
    } else if (mysql_lexer_accept(l, "NULL")) {
        column->nullability = MYSQL_NULL_ALLOWED;
    } else if (mysql_lexer_accept(l, "SERIAL DEFAULT VALUE")) {
        column->nullability = MYSQL_NULL_FORBIDDEN;
        keys->unique = true;
    } else if (mysql_lexer_accept(l, "PRIMARY KEY|KEY")) {
        column->nullability = MYSQL_NULL_FORBIDDEN;
        keys->primary = true;
    } else if (mysql_lexer_accept(l, "UNIQUE KEY|UNIQUE")) {
        keys->unique = true;
    } else if (mysql_lexer_sees(l, "INVISIBLE|VISIBLE")) {
        column->invisible = mysql_lexer_sees(l, "INVISIBLE");
        mysql_lexer_next(l);
    } else if (mysql_lexer_accept(l, "AS ROW START")) {
        column->origin = COLUMN_ROW_START;
    } else if (mysql_lexer_accept(l, "AS ROW END")) {
        column->origin = COLUMN_ROW_END;
    } else if (mysql_lexer_accept(l, "AS")) {
        column->origin = COLUMN_GENERATED;
        skip_value(l);
    } else if (mysql_lexer_sees(l, "CONSTRAINT|REFERENCES")) {
        bool named =
            mysql_lexer_accept(l, "CONSTRAINT") && !mysql_lexer_sees(l, "CHECK|REFERENCES");
        const char *name = named ? mysql_lexer_member_name(l) : NULL;
        if (mysql_lexer_accept(l, "REFERENCES"))
            parse_inline_reference(p, column->new_name, name);
    } else if (mysql_lexer_accept(l, "WITH SYSTEM VERSIONING")) {
        p->adds_versioning |= p->verb == MYSQL_DDL_CREATE;
    } else {
        return mysql_ddl_type_accept_modifier(l, &column->type) || skip_other_attribute(l);
    }
    return true;
}

static void add_inline_key(struct mysql_ddl *p, const struct mysql_clause *column, const char *name)
{
    struct mysql_clause_part *part = mysql_lexer_own(&p->lexer, xcalloc(1, sizeof *part));
    part->column = column->new_name;
    mysql_ddl_add_clause(p, (struct mysql_clause){ .kind = MYSQL_CLAUSE_ADD_INDEX,
                                                   .name = name,
                                                   .conditional = column->conditional,
                                                   .unique = true,
                                                   .parts = part,
                                                   .part_count = 1 });
}

void mysql_parse_column(struct mysql_ddl *p, struct mysql_clause column)
{
    struct mysql_lexer *l = &p->lexer;
    mysql_ddl_type_parse(l, &column.type);
    struct inline_keys keys = { .unique = column.type.serial };
    if (column.type.serial)
        column.nullability = MYSQL_NULL_FORBIDDEN;
    while (accept_attribute(p, &column, &keys))
        continue;
    column.first = mysql_lexer_accept(l, "FIRST");
    if (!column.first && mysql_lexer_accept(l, "AFTER"))
        column.after = mysql_lexer_name(l);
    mysql_ddl_add_clause(p, column);
    if (keys.primary || keys.unique)
        add_inline_key(p, &column, keys.primary ? "PRIMARY" : NULL);
}

static struct mysql_clause_part parse_part(struct mysql_lexer *l)
{
    struct mysql_clause_part part = { 0 };
    if (mysql_lexer_sees(l, "("))
        mysql_lexer_skip(l);
    else
        part.column = mysql_lexer_name(l);
    if (mysql_lexer_accept(l, "(")) {
        part.prefix = (unsigned)mysql_lexer_number(l);
        mysql_lexer_expect(l, ")");
    }
    part.period = mysql_lexer_accept(l, "WITHOUT OVERLAPS");
    mysql_lexer_accept(l, "ASC|DESC");
    return part;
}

static void parse_parts(struct mysql_lexer *l, struct mysql_clause *clause)
{
    struct buf list = { 0 };
    mysql_lexer_expect(l, "(");
    do {
        struct mysql_clause_part part = parse_part(l);
        buf_add(&list, &part, sizeof part);
    } while (mysql_lexer_accept(l, ","));
    mysql_lexer_expect(l, ")");
    clause->parts = mysql_lexer_own(l, list.data);
    clause->part_count = list.size / sizeof(struct mysql_clause_part);
}

static bool accept_algorithm(struct mysql_lexer *l, struct mysql_clause *index)
{
    if (!mysql_lexer_accept(l, "USING|TYPE"))
        return false;
    index->hash = mysql_lexer_sees(l, "HASH");
    mysql_lexer_name(l);
    return true;
}

void mysql_parse_index(struct mysql_ddl *p, struct mysql_clause index)
{
    struct mysql_lexer *l = &p->lexer;
    index.kind = MYSQL_CLAUSE_ADD_INDEX;
    accept_algorithm(l, &index);
    parse_parts(l, &index);
    while (!at_element_end(l)) {
        if (!accept_algorithm(l, &index))
            mysql_lexer_skip(l);
    }
    mysql_ddl_add_clause(p, index);
}

static void parse_key(struct mysql_ddl *p, const char *constraint)
{
    struct mysql_lexer *l = &p->lexer;
    bool primary = mysql_lexer_sees(l, "PRIMARY");
    struct mysql_clause index = { .name = constraint,
                                  .unique = primary || mysql_lexer_sees(l, "UNIQUE") };
    mysql_lexer_accept(l, "PRIMARY|UNIQUE|FULLTEXT|SPATIAL|VECTOR");
    mysql_lexer_accept(l, "KEY|INDEX");
    index.conditional = mysql_lexer_accept(l, "IF NOT EXISTS");
    if (!mysql_lexer_sees(l, "(|USING"))
        index.name = mysql_lexer_member_name(l);
    if (primary)
        index.name = "PRIMARY";
    mysql_parse_index(p, index);
}

static void parse_period(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    bool system = mysql_lexer_sees(l, "SYSTEM_TIME");
    struct mysql_clause period = { .kind = MYSQL_CLAUSE_ADD_PERIOD, .name = mysql_lexer_name(l) };
    parse_parts(l, &period);
    if (!system)
        mysql_ddl_add_clause(p, period);
}

static bool sees_qualified_name(struct mysql_lexer *l)
{
    const struct mysql_lexer_state start = l->at;
    if (mysql_lexer_sees_name(l))
        mysql_lexer_next(l);
    bool seen = mysql_lexer_sees(l, ".");
    l->at = start;
    return seen;
}

enum entry_event mysql_parse_element(struct mysql_ddl *p, bool conditional)
{
    struct mysql_lexer *l = &p->lexer;
    const char *constraint = NULL;
    bool qualified = false;
    if (mysql_lexer_accept(l, "CONSTRAINT IF NOT EXISTS|CONSTRAINT") &&
        !mysql_lexer_sees(l, "PRIMARY|UNIQUE|FOREIGN|CHECK")) {
        qualified = sees_qualified_name(l);
        constraint = mysql_lexer_member_name(l);
    }
    if (mysql_lexer_sees(l, "FOREIGN KEY|CHECK")) {
        if (mysql_lexer_accept(l, "FOREIGN KEY"))
            parse_foreign_key(p, constraint, qualified);
        mysql_parse_skip_element(l);
        return EVENT_NONE;
    }
    if (mysql_lexer_sees(l, "PRIMARY KEY|UNIQUE|KEY|INDEX|FULLTEXT|SPATIAL") ||
        (l->syntax.mariadb && l->syntax.version >= 110700 && mysql_lexer_sees(l, "VECTOR"))) {
        parse_key(p, constraint);
        return EVENT_CINDEX;
    }
    if (mysql_lexer_accept(l, "PERIOD FOR|PERIOD IF NOT EXISTS FOR")) {
        parse_period(p);
        return EVENT_ALTER;
    }
    const char *name = mysql_lexer_member_name(l);
    mysql_parse_column(p, (struct mysql_clause){ .kind = MYSQL_CLAUSE_ADD_COLUMN,
                                                 .name = name,
                                                 .new_name = name,
                                                 .conditional = conditional });
    return EVENT_ALTER;
}
