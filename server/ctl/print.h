/* print.h: what canalctl prints. All of it goes through here, so no text can steer a terminal. */
#pragma once

#include "admin/control_protocol.h"

enum tint {
    TINT_NONE = 0,
    TINT_BOLD = 1,
    TINT_RED = 31,
    TINT_GREEN = 32,
    TINT_YELLOW = 33,
};

void output_set_json(void);
bool output_is_json(void);
/* Whether standard output is a terminal that wants colour. */
bool output_has_colour(void);

/* The columns that a terminal gives to text. */
size_t output_width(const char *text);

/* Appends to the line in hand. */
PRINTF_LIKE(1) void output_add(const char *format, ...);
PRINTF_LIKE(2) void output_tinted(enum tint tint, const char *format, ...);
/* Ends the line. A terminal gets a long one folded between words, with that indent. */
void output_end(size_t indent);
/* Prints value on one line. */
void output_json(const json_t *value);

/* A line on standard error. */
PRINTF_LIKE(1) void output_note(const char *format, ...);
/* Appends "cause. Remedy [code]" for what message_error made. */
void output_describe_error(struct buf *text, const json_t *error);
/* These say so on standard error, with --json on standard output too, and return status. */
int output_fail(int status, const struct error *err);
int output_fail_with(int status, json_t *error);
