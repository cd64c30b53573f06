/* Compares the table of keys with the manual, both ways. */
#include "config/values.h"
#include "fixture.h"
#include "modules.h"

static char *read_page(const char *tree, const char *name)
{
    struct buf page = { 0 };
    struct error err;
    char *path = xasprintf("%s/man/%s", tree, name);
    need(text_read_file(path, &page, NULL, &err), err.cause);
    free(path);

    /* Undo roff's \e and \&. */
    char *text = xstrdup(buf_text(&page)), *to = text;
    for (const char *at = buf_text(&page); *at; at++) {
        if (at[0] != '\\' || at[1] != '&')
            *to++ = *at;
        at += at[0] == '\\' && (at[1] == 'e' || at[1] == '&');
    }
    *to = '\0';
    buf_free(&page);
    return text;
}

static char *copy_until(const char *start, const char *mark)
{
    const char *end = strstr(start + 1, mark);
    return xstrndup(start, end ? (size_t)(end - start) : strlen(start));
}

static bool describes(const char *item, const struct config_key *k)
{
    char *ending = k->fallback ? xasprintf("Default:\n.Ql %s .\nReload: ", k->fallback)
                               : xstrdup("Default: none.\nReload: ");
    const char *reload = strstr(item, ending);
    const char *effect = k->scope != KEY_SERVER ? "restarts the instance"
                         : k->live              ? "applied at once"
                                                : "needs a restart";
    bool right = reload && strncmp(reload + strlen(ending), effect, strlen(effect)) == 0;
    free(ending);
    return right;
}

static bool names_choices(const char *item, const struct config_key *k)
{
    bool named = true;
    char *choices = values_choices(k);
    for (struct span rest = span_of(choices), choice; text_next_item(&rest, ',', &choice);)
        named &= memmem(item, strlen(item), choice.data, choice.size) != NULL;
    free(choices);
    return named || strstr(k->name, ".standby."); /* these refer to the master's */
}

static const char *section_of(const struct config_key *k)
{
    return k->type == KEY_IGNORED   ? "\n.Sh IGNORED KEYS"
           : k->type == KEY_REFUSED ? "\n.Sh REFUSED KEYS"
                                    : "\n.Sh SETTINGS";
}

static bool belongs_in(const struct config_key *k, enum key_scope page)
{
    bool in_both_files = k->type == KEY_IGNORED || k->type == KEY_REFUSED;
    return page == (in_both_files || k->scope == KEY_SERVER ? KEY_SERVER : KEY_INSTANCE);
}

static void check_name(const char *name, const char *item, const char *section, enum key_scope page,
                       int *mentions)
{
    size_t index = 0;
    while (index < keys_count() && strcmp(keys_at(index)->name, name) != 0)
        index++;
    if (index == keys_count()) {
        ok(false, "%s is in the table", name);
        return;
    }
    const struct config_key *k = keys_at(index);
    mentions[index]++;
    bool placed =
        belongs_in(k, page) && strncmp(section, section_of(k), strlen(section_of(k))) == 0;
    ok(placed && (!key_has_field(k) || (k->help && describes(item, k) && names_choices(item, k))),
       "%s has its place, default, choices and effect on reload", name);
}

/* An item starts ".It Ic KEY No = ..." or ".It Ic KEY , KEY". */
static void check_section(const char *section, enum key_scope page, int *mentions)
{
    static const char mark[] = "\n.It Ic ";
    for (const char *at = section; (at = strstr(at + 1, mark));) {
        char *item = copy_until(at, mark), *line = copy_until(at + strlen(mark), "\n");
        char *names = copy_until(line, " No ");
        for (struct span rest = span_of(names), word; text_next_item(&rest, ',', &word);) {
            char *name = text_copy(word);
            check_name(name, item, section, page, mentions);
            free(name);
        }
        free(names);
        free(line);
        free(item);
    }
}

static void check_page(const char *tree, const char *name, enum key_scope scope, int *mentions)
{
    char *page = read_page(tree, name);
    for (const char *at = page; (at = strstr(at + 1, "\n.Sh "));) {
        char *section = copy_until(at, "\n.Sh ");
        check_section(section, scope, mentions);
        free(section);
    }
    free(page);
}

int main(void)
{
    modules_register();
    char *tree = source_tree();
    int *mentions = xcalloc(keys_count(), sizeof *mentions);
    check_page(tree, "canal.properties.5", KEY_SERVER, mentions);
    check_page(tree, "instance.properties.5", KEY_INSTANCE, mentions);
    for (size_t i = 0; i < keys_count(); i++)
        ok(mentions[i] == 1 && key_find(keys_at(i)->name) == keys_at(i),
           "%s is described once, and hidden by no other key", keys_at(i)->name);
    free(mentions);
    free(tree);
    return done_testing();
}
