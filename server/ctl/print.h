/* print.h: canalctl's output. Control characters are escaped here, so that text from a user or a
 * source cannot control the terminal. */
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
/* Whether standard output is a terminal, and neither NO_COLOR nor TERM forbids colour. */
bool print_has_colour(void);

/* The columns that a terminal gives to text. */
size_t print_width(const char *text);

/* These append to the current line, which print_end_line prints. */
PRINTF_LIKE(1) void print_add(const char *format, ...);
PRINTF_LIKE(2) void print_coloured(enum colour colour, const char *format, ...);
/* Appends position in the short form of its source. --json has the whole position. */
void print_position(const char *position);
/* Prints the current line. On a terminal a long line is folded between words, and its continuations
 * are indented by indent columns. */
void print_end_line(size_t indent);
/* Prints value on one line. */
void print_json_line(const json_t *value);

/* Prints "canalctl: " and a line on standard error. */
PRINTF_LIKE(1) void print_note(const char *format, ...);
/* Appends "cause. Remedy [code]" to text. error is an object from control_error. */
void print_describe_error(struct buf *text, const json_t *error);
/* These print the error on standard error, with --json also as JSON on standard output, and return
 * status. */
int print_fail(int status, const struct error *err);
int print_fail_json(int status, json_t *error);
