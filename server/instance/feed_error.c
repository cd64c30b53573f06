#include "instance/feed_error.h"

#include <stdlib.h>

#include "source/remedy.h"
#include "source/source.h"

bool feed_error_is_gap(const struct error *err)
{
    return !err->transient &&
           (error_has_code(err, "position-purged") || error_has_code(err, "position-missing"));
}

static void explain_undecoded(const struct error *undecoded, struct error *err)
{
    *err = *undecoded;
    error_prefix(err, "the source no longer has the position");
}

static void explain_settings(const char *name, const char *from, struct error *err)
{
    error_fatal(err, "changelog-settings",
                "only the change log has the changes after %s, and it has them for other filters, "
                "another output or another form of values",
                from);
    error_hint(err,
               "Go back to the earlier settings and subscriber's filter until the consumer has "
               "caught up.");
    remedy_add_seek(err, name, "--oldest");
}

static void explain_damage(const struct instance_settings *settings, const char *from,
                           const struct changelog_gap *gap, struct error *err)
{
    char *to = gap->end ? source_shorten_position(settings, gap->end) : NULL;
    error_fatal(err, "changelog-gap",
                "the changes from %.300s to %.300s are lost: %s, and the source no longer has them",
                from, to ? to : "the source's oldest", gap->damage.cause);
    error_hint(err,
               "If the disk can read the file again, or a copy can be put back, restart canald.");
    remedy_add_seek(err, settings->name, "--oldest");
    free(to);
}

void feed_error_explain_gap(const struct instance_settings *settings,
                            const struct changelog_query *query, const char *position,
                            const struct error *undecoded, struct error *err)
{
    struct changelog_gap gap = changelog_find_gap(query->log, query->wanted, position);
    char *other = changelog_reach(query->log, NULL, position, CHANGELOG_ALL);
    char *own = changelog_reach(query->log, query->wanted, position, CHANGELOG_ALL);
    char *from = source_shorten_position(settings, position);
    if (undecoded)
        explain_undecoded(undecoded, err);
    else if (other && !own)
        explain_settings(settings->name, from, err);
    else if (gap.damage.cause[0])
        explain_damage(settings, from, &gap, err);
    free(from);
    free(own);
    free(other);
    free(gap.end);
}
