/* pipeline.h: what the daemon would give a source, with a function in place of the clients. */
#pragma once

#include "source/source.h"

/* Gets each serialized Entry in order, on the outlet's own thread. Returning false stops the
 * source. */
typedef bool dm8_take_entry(void *arg, struct span entry);

struct dm8_outlet;
/* Borrows settings. Fails if their filter is wrong. */
struct dm8_outlet *dm8_outlet_new(const struct instance_settings *settings, dm8_take_entry *take,
                                  void *arg, struct error *err);
const struct source_context *dm8_outlet_context(const struct dm8_outlet *o);
/* Returns once all that the sink has been given is taken. */
void dm8_outlet_drain(struct dm8_outlet *o);
/* Drains it first. */
void dm8_outlet_free(struct dm8_outlet *o);
