/* prometheus.h: a page in Prometheus's text format. Samples may be added in any order: each joins
 * its family, and the families appear in the order of their first samples. A zeroed page is empty.
 */
#pragma once

#include "base/map.h"

struct prometheus_page {
    struct map by_name;
    struct prometheus_family *first, *last;
    struct prometheus_family *current;
    struct buf labels;
    size_t lasting_labels; /* the size of those that every sample gets */
};

/* Gives the samples from now on the label "destination", or with NULL none. */
void prometheus_destination(struct prometheus_page *p, const char *name);
/* Chooses the family for the next samples. name is a literal. */
void prometheus_family(struct prometheus_page *p, const char *name, const char *type,
                       const char *help);
/* Adds a label to the next sample alone. value may be any bytes. */
void prometheus_label(struct prometheus_page *p, const char *name, const char *value);
/* suffix is "", or a histogram's. */
void prometheus_sample(struct prometheus_page *p, const char *suffix, double value);

/* prometheus_family and prometheus_sample in one. */
void prometheus_gauge(struct prometheus_page *p, const char *name, double value, const char *help);
void prometheus_counter(struct prometheus_page *p, const char *name, double value,
                        const char *help);

/* Appends the text, and frees what p holds. */
void prometheus_finish(struct prometheus_page *p, struct buf *out);
