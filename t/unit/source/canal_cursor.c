#include <inttypes.h>

#include "source/canal_cursor.h"
#include "t/unit/config/fixture.h"

#define CLIENT(id, filter, cursor)                                                                 \
    "{'clientIdentity':{'clientId':" #id ",'destination':'example','filter':'" filter "'}" cursor  \
    "}"
#define CURSOR(members)                                                                            \
    ",'cursor':{'identity':{'slaveId':-1,'sourceAddress':{'address':'db1','port':3306}},"          \
    "'postion':{'included':false," members "}}"
#define AT(file, offset, server, time)                                                             \
    CURSOR("'gtid':'','journalName':'" file "','position':" #offset ",'serverId':" #server         \
           ",'timestamp':" #time)
#define META(clients) "{'clientDatas':[" clients "],'destination':'example'}"

static const char *shown(const char *text)
{
    return text ? text : "-";
}

static void describe(struct buf *out, const struct canal_cursor *t)
{
    buf_add_text(out, shown(t->filter));
    for (size_t i = 0; i < t->client_count; i++)
        buf_printf(out, " %d", t->client_ids[i]);
    if (t->has_cursor)
        buf_printf(out, " %s:%" PRId64 " %s:%" PRId64 " %s %" PRId64 " %" PRId64, shown(t->host),
                   t->port, shown(t->journal_name), t->position, shown(t->gtid), t->server_id,
                   t->timestamp_ms);
    buf_add_byte(out, ';');
}

/* json has ' for ". */
static void gives(const char *json, const char *expected, const char *name)
{
    char *text = xstrdup(json);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    put_file("meta.dat", text);
    struct canal_cursor *t;
    struct error err;
    struct buf got = { 0 };
    if (canal_cursor_read("meta.dat", &t, &err))
        describe(&got, t);
    else
        buf_printf(&got, "[%s] %s", err.code, err.cause);
    has_text(buf_text(&got), expected, name);
    canal_cursor_free(t);
    buf_free(&got);
    free(text);
}

static void test_cursors(void)
{
    gives(META(CLIENT(1001, ".*\\\\..*", AT("bin.000007", 5000000000, 1, 1700000000000))),
          ".*\\..* 1001 db1:3306 bin.000007:5000000000 - 1 1700000000000;", "canal's usual file");
    gives(META(CLIENT(1001, "", "")), "- 1001;", "a client that has acknowledged nothing");
    gives("\357\273\277" META("") "\r\n", "-;", "no clients, saved by an editor");
    gives(META(CLIENT(1, "", CURSOR("'gtid':'0-1-5','journalName':null,'position':-1"))),
          "- 1 db1:3306 -:0 0-1-5 0 0;", "missing and null members");
    gives(META(CLIENT(1, "", CURSOR("'journalName':'','timestamp':5"))), "-:0 - 0 5;",
          "a time alone");
    gives(META(CLIENT(1, "a.b", AT("b.000002", 4, 1, 5)) "," CLIENT(2, "", "") "," CLIENT(
              3, "", AT("b.000001", 900, 1, 9))),
          "a.b 1 2 3 db1:3306 b.000001:900", "the oldest cursor is by file, not by time");
    gives(META(CLIENT(1, "", AT("b.1000000", 4, 1, 5)) "," CLIENT(2, "", AT("b.999999", 9, 1, 5))),
          "b.999999:9", "past six digits too");
    gives(META(CLIENT(1, "", AT("b.000001", 8, 1, 5)) "," CLIENT(2, "", AT("b.000001", 9, 1, 5))),
          "b.000001:8", "then by offset");
    gives(META(CLIENT(1, "", AT("b.000001", 4, 1, 9)) "," CLIENT(2, "", AT("b.000009", 4, 2, 5))),
          "b.000009:4", "and by time between servers");
}

static void test_damage(void)
{
    gives("", "[meta-dat-unreadable] cannot take over canal's cursor: meta.dat: it is not JSON",
          "an empty file is not taken for a missing one");
    gives("{'clientDatas':[{'clientIdentity':{'cli", "not JSON", "a file that was cut off");
    gives("[]", "no \"clientDatas\"", "other JSON");
    gives(META("7"), "no valid \"clientIdentity\"", "a client that is no object");
    gives(META(CLIENT(1, "", CURSOR("'journalName':'b.1','position':'4'"))),
          "\"position\" has the wrong type", "an offset that is no number");
    gives(META(CLIENT(1, "", ",'cursor':{'position':{'journalName':'b.1'}}")),
          "a cursor has no file, GTID or time", "a cursor that says nothing");
}

int main(void)
{
    char *scratch = enter_scratch();
    struct canal_cursor *t;
    struct error err;
    ok(canal_cursor_read("none/meta.dat", &t, &err) && !t, "no file is no error");
    ok(!canal_cursor_read("hidden/one/meta.dat", &t, &err) && strstr(err.cause, "is hidden, which"),
       "but a directory that is not there is");
    ok(!canal_cursor_read(".", &t, &err), "what cannot be read is one");
    test_cursors();
    test_damage();
    leave_scratch(scratch);
    return done_testing();
}
