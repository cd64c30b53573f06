/* print.h: what canalctl prints. All of it goes through here, so no text can steer a terminal. */
#pragma once

#include "admin/control_protocol.h"

enum colour {
    COLOUR_NONE = 0,
    COLOUR_BOLD = 1,
    COLOUR_RED = 31,
    COLOUR_GREEN = 32,
    COLOUR_YELLOW = 33,
};

void print_set_json(void);
bool print_is_json(void);
/* Whether standard output is a terminal that wants colour. */
bool print_has_colour(void);

/* The columns that a terminal gives to text. */
size_t print_width(const char *text);

/* Appends to the line in hand. */
PRINTF_LIKE(1) void print_add(const char *format, ...);
PRINTF_LIKE(2) void print_coloured(enum colour colour, const char *format, ...);
/* Ends the line. A terminal gets a long one folded between words, with that indent. */
void print_end_line(size_t indent);
/* Prints value on one line. */
void print_json_line(const json_t *value);

/* A line on standard error. */
PRINTF_LIKE(1) void print_note(const char *format, ...);
/* Appends "cause. Remedy [code]" for what control_error made. */
void print_describe_error(struct buf *text, const json_t *error);
/* These say so on standard error, with --json on standard output too, and return status. */
int print_fail(int status, const struct error *err);
int print_fail_with(int status, json_t *error);
