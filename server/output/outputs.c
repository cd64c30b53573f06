/* The list of outputs, in the order in which canald.output offers them, and the output `none`. */
#include "config/validate.h"
#include "output/canal/listener.h"
#include "output/kafka/kafka.h"
#include "output/output.h"

static bool validate_none(const struct lookup *l, const struct server_settings *server,
                          struct instance_settings *s, void *own, struct error *err)
{
    (void)server;
    (void)own;
    if (s->upstream)
        return config_refuse(l, "canald.output", "a follower with the output none has no use",
                             "Give it another output in its own file, or remove it.", err);
    s->output_needs.discards = true;
    return true;
}

const struct output_ops none_output = {
    .config = { .kind = CONFIG_OUTPUT,
                .name = "none",
                .not_server_mode = true,
                .validate_instance = validate_none },
    .discards = true,
};

const struct output_ops *const outputs[] = {
    &canal_output,
    &kafka_output,
    &none_output,
    NULL,
};
