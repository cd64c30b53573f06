#include "source/mysql/ddl/parse_column.h"

#include "protocol/alloc.h"
#include "source/mysql/ddl/name.h"

void definition_add(struct parsed *p, struct clause clause)
{
    p->clauses = xrealloc(p->clauses, p->clause_count + 1, sizeof *p->clauses);
    p->clauses[p->clause_count++] = clause;
}

static bool at_element_end(struct lexer *l)
{
    return l->at.kind == TOKEN_END || lexer_sees(l, ",|)|;|PARTITION BY|REMOVE PARTITIONING");
}

void definition_skip(struct lexer *l)
{
    while (!at_element_end(l))
        lexer_skip(l);
}

/* Passes the rest of CASE ... END, or of an ODBC escape. */
static void skip_nested(struct lexer *l, const char *opening, const char *closing)
{
    for (size_t depth = 1; depth > 0 && !l->at.trouble;) {
        if (lexer_take(l, opening))
            depth++;
        else if (lexer_take(l, closing))
            depth--;
        else
            lexer_skip(l);
    }
}

void definition_skip_value(struct lexer *l)
{
    while (lexer_take(l, "-|+|@|NEXT VALUE FOR|PREVIOUS VALUE FOR|\\"))
        continue;
    if (at_element_end(l)) {
        lexer_fail(l);
    } else if (lexer_take(l, "CASE")) {
        skip_nested(l, "CASE", "END");
    } else if (lexer_take(l, "{")) {
        skip_nested(l, "{", "}");
    } else {
        bool introducer = l->at.kind == TOKEN_WORD && l->at.text.data[0] == '_';
        lexer_skip(l);
        if (introducer && l->at.kind == TOKEN_WORD && l->at.text.data[0] == '0')
            lexer_next(l);
        else if (introducer)
            lexer_take(l, "X|B");
        while (lexer_take(l, "."))
            lexer_name(l);
        while (l->at.kind == TOKEN_STRING || lexer_sees(l, "("))
            lexer_skip(l);
    }
}

bool definition_take_assignment(struct lexer *l)
{
    const struct lexer_place start = l->at;
    bool named = lexer_sees_name(l);
    lexer_next(l);
    if (!named || !lexer_take(l, "=")) {
        l->at = start;
        return false;
    }
    definition_skip_value(l);
    return true;
}

/* Reads "(name, ...)" into a list that the lexer owns. */
static struct span parse_names(struct lexer *l)
{
    struct buf names = { 0 };
    lexer_expect(l, "(");
    do {
        name_list_add(&names, lexer_name(l));
        while (l->at.kind != TOKEN_END && !lexer_sees(l, ",|)"))
            lexer_skip(l);
    } while (lexer_take(l, ","));
    lexer_expect(l, ")");
    lexer_own(l, names.data);
    return buf_span(&names);
}

/* Reads what follows REFERENCES. */
static void parse_reference(struct lexer *l, struct foreign_key *key)
{
    key->parent = lexer_table_name(l, NULL);
    if (lexer_sees(l, "("))
        key->parent_columns = parse_names(l);
    else if (l->dialect.mariadb)
        key->parent_columns = key->columns;
    lexer_take(l, "MATCH FULL|MATCH PARTIAL|MATCH SIMPLE");
    while (lexer_sees(l, "ON DELETE|ON UPDATE")) {
        enum referential_action *action =
            lexer_sees(l, "ON DELETE") ? &key->on_delete : &key->on_update;
        lexer_take(l, "ON DELETE|ON UPDATE");
        if (lexer_take(l, "CASCADE"))
            *action = ACTION_CASCADE;
        else if (lexer_take(l, "SET NULL"))
            *action = ACTION_SET_NULL;
        else if (!lexer_take(l, "RESTRICT|SET DEFAULT|NO ACTION"))
            definition_skip_value(l); /* the column's own ON UPDATE */
    }
}

static void add_foreign_key(struct parsed *p, struct foreign_key key)
{
    p->foreign_keys = xrealloc(p->foreign_keys, p->foreign_key_count + 1, sizeof key);
    p->foreign_keys[p->foreign_key_count++] = key;
}

/* Older servers accept a reference among a column's attributes, and forget it. */
static void parse_inline_reference(struct parsed *p, const char *column, const char *name)
{
    const struct dialect *d = &p->lexer.dialect;
    struct foreign_key key = { .name = name,
                               .columns = { (const uint8_t *)column, strlen(column) + 1 } };
    parse_reference(&p->lexer, &key);
    if (d->version >= (d->mariadb ? 100500 : 90000))
        add_foreign_key(p, key);
}

/* Reads what follows FOREIGN KEY. The name after it is its index's, and on some servers its own. */
static void parse_foreign_key(struct parsed *p, const char *constraint, bool qualified)
{
    struct lexer *l = &p->lexer;
    const struct dialect *d = &l->dialect;
    struct foreign_key key = { .name = constraint, .conditional = lexer_take(l, "IF NOT EXISTS") };
    const char *index = lexer_sees(l, "(") ? NULL : lexer_member_name(l);
    if (!key.name && (d->mariadb || (d->version >= 80000 && d->version < 80016)))
        key.name = index;
    /* These take the index's name if they add the key without copying the table. */
    if (key.name && p->verb == VERB_ALTER && (d->mariadb || d->version < 80000))
        key.alias = index;
    /* Where 5.7's InnoDB reads the text for itself, it takes a qualified name for none. */
    if (qualified && !d->mariadb) {
        key.alias = key.name;
        key.name = NULL;
    }
    key.columns = parse_names(l);
    lexer_expect(l, "REFERENCES");
    parse_reference(l, &key);
    add_foreign_key(p, key);
}

/* Passes an attribute that does not shape a row, if one is next. */
static bool take_idle_attribute(struct lexer *l)
{
    if (lexer_take(l, "COMMENT")) {
        lexer_string(l);
    } else if (lexer_take(l, "DEFAULT|ON UPDATE|CHECK|SRID|COLUMN_FORMAT|STORAGE")) {
        definition_skip_value(l);
    } else if (!lexer_take(l, "VIRTUAL|STORED|PERSISTENT|ENFORCED|NOT ENFORCED|NOT SECONDARY|"
                              "GENERATED ALWAYS|WITHOUT SYSTEM VERSIONING") &&
               !definition_take_assignment(l)) {
        if (!lexer_take(l, "ENGINE_ATTRIBUTE|SECONDARY_ENGINE_ATTRIBUTE"))
            return false;
        lexer_string(l);
    }
    return true;
}

struct inline_keys {
    bool primary, unique;
};

static bool take_attribute(struct parsed *p, struct clause *column, struct inline_keys *keys)
{
    struct lexer *l = &p->lexer;
    if (lexer_take(l, "NOT NULL ENABLE|NOT NULL|AUTO_INCREMENT")) {
        column->nullability = NULL_FORBIDDEN;
    } else if (lexer_take(l, "NULL")) {
        column->nullability = NULL_ALLOWED;
    } else if (lexer_take(l, "SERIAL DEFAULT VALUE")) {
        column->nullability = NULL_FORBIDDEN;
        keys->unique = true;
    } else if (lexer_take(l, "PRIMARY KEY|KEY")) {
        column->nullability = NULL_FORBIDDEN;
        keys->primary = true;
    } else if (lexer_take(l, "UNIQUE KEY|UNIQUE")) {
        keys->unique = true;
    } else if (lexer_sees(l, "INVISIBLE|VISIBLE")) {
        column->invisible = lexer_sees(l, "INVISIBLE");
        lexer_next(l);
    } else if (lexer_take(l, "AS ROW START")) {
        column->origin = COLUMN_ROW_START;
    } else if (lexer_take(l, "AS ROW END")) {
        column->origin = COLUMN_ROW_END;
    } else if (lexer_take(l, "AS")) {
        column->origin = COLUMN_GENERATED;
        definition_skip_value(l);
    } else if (lexer_sees(l, "CONSTRAINT|REFERENCES")) {
        bool named = lexer_take(l, "CONSTRAINT") && !lexer_sees(l, "CHECK|REFERENCES");
        const char *name = named ? lexer_member_name(l) : NULL;
        if (lexer_take(l, "REFERENCES"))
            parse_inline_reference(p, column->new_name, name);
    } else if (lexer_take(l, "WITH SYSTEM VERSIONING")) {
        p->adds_versioning |= p->verb == VERB_CREATE;
    } else {
        return type_take_modifier(l, &column->type) || take_idle_attribute(l);
    }
    return true;
}

static void add_inline_key(struct parsed *p, const struct clause *column, const char *name)
{
    struct part *part = lexer_own(&p->lexer, xcalloc(1, sizeof *part));
    part->column = column->new_name;
    definition_add(p, (struct clause){ .kind = CLAUSE_ADD_INDEX,
                                       .name = name,
                                       .conditional = column->conditional,
                                       .unique = true,
                                       .parts = part,
                                       .part_count = 1 });
}

void definition_parse_column(struct parsed *p, struct clause column)
{
    struct lexer *l = &p->lexer;
    type_parse(l, &column.type);
    struct inline_keys keys = { .unique = column.type.serial };
    if (column.type.serial)
        column.nullability = NULL_FORBIDDEN;
    while (take_attribute(p, &column, &keys))
        continue;
    column.first = lexer_take(l, "FIRST");
    if (!column.first && lexer_take(l, "AFTER"))
        column.after = lexer_name(l);
    definition_add(p, column);
    if (keys.primary || keys.unique)
        add_inline_key(p, &column, keys.primary ? "PRIMARY" : NULL);
}

static struct part parse_part(struct lexer *l)
{
    struct part part = { 0 };
    if (lexer_sees(l, "("))
        lexer_skip(l);
    else
        part.column = lexer_name(l);
    if (lexer_take(l, "(")) {
        part.prefix = (unsigned)lexer_number(l);
        lexer_expect(l, ")");
    }
    part.period = lexer_take(l, "WITHOUT OVERLAPS");
    lexer_take(l, "ASC|DESC");
    return part;
}

static void parse_parts(struct lexer *l, struct clause *clause)
{
    struct buf list = { 0 };
    lexer_expect(l, "(");
    do {
        struct part part = parse_part(l);
        buf_add(&list, &part, sizeof part);
    } while (lexer_take(l, ","));
    lexer_expect(l, ")");
    clause->parts = lexer_own(l, list.data);
    clause->part_count = list.size / sizeof(struct part);
}

static bool take_algorithm(struct lexer *l, struct clause *index)
{
    if (!lexer_take(l, "USING|TYPE"))
        return false;
    index->hash = lexer_sees(l, "HASH");
    lexer_name(l);
    return true;
}

void definition_parse_index(struct parsed *p, struct clause index)
{
    struct lexer *l = &p->lexer;
    index.kind = CLAUSE_ADD_INDEX;
    take_algorithm(l, &index);
    parse_parts(l, &index);
    while (!at_element_end(l)) {
        if (!take_algorithm(l, &index))
            lexer_skip(l);
    }
    definition_add(p, index);
}

static void parse_key(struct parsed *p, const char *constraint)
{
    struct lexer *l = &p->lexer;
    bool primary = lexer_sees(l, "PRIMARY");
    struct clause index = { .name = constraint, .unique = primary || lexer_sees(l, "UNIQUE") };
    lexer_take(l, "PRIMARY|UNIQUE|FULLTEXT|SPATIAL|VECTOR");
    lexer_take(l, "KEY|INDEX");
    index.conditional = lexer_take(l, "IF NOT EXISTS");
    if (!lexer_sees(l, "(|USING"))
        index.name = lexer_member_name(l);
    if (primary)
        index.name = "PRIMARY";
    definition_parse_index(p, index);
}

static void parse_period(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    bool system = lexer_sees(l, "SYSTEM_TIME");
    struct clause period = { .kind = CLAUSE_ADD_PERIOD, .name = lexer_name(l) };
    parse_parts(l, &period);
    if (!system)
        definition_add(p, period);
}

static bool sees_qualified_name(struct lexer *l)
{
    const struct lexer_place start = l->at;
    if (lexer_sees_name(l))
        lexer_next(l);
    bool seen = lexer_sees(l, ".");
    l->at = start;
    return seen;
}

enum entry_event definition_parse(struct parsed *p, bool conditional)
{
    struct lexer *l = &p->lexer;
    const char *constraint = NULL;
    bool qualified = false;
    if (lexer_take(l, "CONSTRAINT IF NOT EXISTS|CONSTRAINT") &&
        !lexer_sees(l, "PRIMARY|UNIQUE|FOREIGN|CHECK")) {
        qualified = sees_qualified_name(l);
        constraint = lexer_member_name(l);
    }
    if (lexer_sees(l, "FOREIGN KEY|CHECK")) {
        if (lexer_take(l, "FOREIGN KEY"))
            parse_foreign_key(p, constraint, qualified);
        definition_skip(l);
        return EVENT_NONE;
    }
    if (lexer_sees(l, "PRIMARY KEY|UNIQUE|KEY|INDEX|FULLTEXT|SPATIAL") ||
        (l->dialect.mariadb && l->dialect.version >= 110700 && lexer_sees(l, "VECTOR"))) {
        parse_key(p, constraint);
        return EVENT_CINDEX;
    }
    if (lexer_take(l, "PERIOD FOR|PERIOD IF NOT EXISTS FOR")) {
        parse_period(p);
        return EVENT_ALTER;
    }
    const char *name = lexer_member_name(l);
    definition_parse_column(p, (struct clause){ .kind = CLAUSE_ADD_COLUMN,
                                                .name = name,
                                                .new_name = name,
                                                .conditional = conditional });
    return EVENT_ALTER;
}
