/* pipeline.h: a source_context without a daemon, for replay and the selftest. Its emitter gives
 * each entry to a callback instead of a ring. */
#pragma once

#include "source/source.h"

struct dm8_pipeline;

/* Borrows settings, and fails if their filter is invalid. on_entry and arg are those of struct
 * emitter_setup. */
struct dm8_pipeline *dm8_pipeline_new(const struct instance_settings *settings,
                                      bool (*on_entry)(void *arg, struct span entry), void *arg,
                                      struct error *err);
const struct source_context *dm8_pipeline_context(const struct dm8_pipeline *p);
void dm8_pipeline_free(struct dm8_pipeline *p);
