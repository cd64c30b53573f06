/* prometheus.h: a page in Prometheus's text format. Samples may be added in any order: each joins its
 * family, and the families appear in the order of their first samples. A zeroed page is empty. */
#pragma once

#include "base/map.h"

struct page {
    struct map by_name;
    struct family *first, *last;
    struct family *current;
    struct buf labels;
    size_t lasting_labels; /* the size of those that every sample gets */
};

/* Gives the samples from now on the label "destination", or with NULL none. */
void page_destination(struct page *p, const char *name);
/* Chooses the family for the next samples. name is a literal. */
void page_family(struct page *p, const char *name, const char *type, const char *help);
/* Adds a label to the next sample alone. value may be any bytes. */
void page_label(struct page *p, const char *name, const char *value);
/* suffix is "", or a histogram's. */
void page_sample(struct page *p, const char *suffix, double value);

/* page_family and page_sample in one. */
void page_gauge(struct page *p, const char *name, double value, const char *help);
void page_counter(struct page *p, const char *name, double value, const char *help);

/* Appends the text, and frees what p holds. */
void page_finish(struct page *p, struct buf *out);
