/* pipeline.h: what the daemon would give a source, with a function in place of the clients. */
#pragma once

#include "source/source.h"

/* Gets each serialized Entry in order, on the outlet's own thread. Returning false stops the
 * source. */
typedef bool dm8_take_entry(void *arg, struct span entry);

struct dm8_pipeline;
/* Borrows settings. Fails if their filter is wrong. */
struct dm8_pipeline *dm8_pipeline_new(const struct instance_settings *settings,
                                      dm8_take_entry *take, void *arg, struct error *err);
const struct source_context *dm8_pipeline_context(const struct dm8_pipeline *o);
/* Returns once all that the sink has been given is taken. */
void dm8_pipeline_drain(struct dm8_pipeline *o);
/* Drains it first. */
void dm8_pipeline_free(struct dm8_pipeline *o);
