/* output.h: what an output gives the rest of canald. An output is a value of canald.output: it
 * takes a consumer's batches to whoever wants them. Each has a folder of its own, and is named in
 * the list in outputs.c. No other code knows which output is in use. */
#pragma once

#include "config/module.h"
#include "instance/registry.h"

/* The port of an output whose clients fetch the batches. One listener serves all consumers. */
struct listener_ops {
    /* Binds the port. Returns the listener, or NULL. settings and registry must outlive it. */
    void *(*open)(struct event_base *loop, const struct server_settings *settings,
                  struct registry *registry, struct error *err);
    /* Starts to accept connections, once the consumers are ready. */
    bool (*start)(void *listener, struct error *err);
    /* From now on only acknowledgements are taken. Returns whether any client is connected. */
    bool (*drain)(void *listener);
    void (*free)(void *listener);
};

/* Takes the samples of one consumer. name must be a literal. */
struct output_metrics {
    void (*gauge)(void *arg, const char *name, double value, const char *help);
    void (*counter)(void *arg, const char *name, double value, const char *help);
    void *arg;
};

struct output_ops {
    /* Its name, keys and validation, which also sets instance_settings.output_needs. First, so that
     * output_ops_of can cast. */
    struct config_module config;

    /* One of these three is set. */
    const struct listener_ops *listener;        /* clients fetch the batches */
    const struct consumer_output_ops *consumer; /* canald sends them */
    bool discards;                              /* nobody takes them */

    /* Its part of `canalctl check`, or NULL. It runs on a thread of its own, and may wait. */
    void (*preflight)(const struct instance_settings *s, struct cancel *cancel,
                      const struct check_report *report);

    /* The rest is for an output with `consumer`. In the status, its struct output_status is the
     * JSON member that has the output's name. */
    const char *(*servers)(const struct instance_settings *s); /* where it sends to */
    void (*add_metrics)(const struct output_status *status, const struct output_metrics *metrics);
    const char *ready_message;   /* logged when the daemon is ready */
    const char *blocked_problem; /* the kind of health problem while output_status.blocked is set */
    const char *stall_remedy;    /* for when nothing is confirmed, and no failure says why */
};

/* canald.output=none, for an instance that only feeds its followers. */
extern const struct output_ops none_output;

/* Every output, and then NULL. */
extern const struct output_ops *const outputs[];

/* config is the `output` of a struct server_settings or instance_settings. */
static inline const struct output_ops *output_ops_of(const struct config_module *config)
{
    return (const struct output_ops *)config;
}
