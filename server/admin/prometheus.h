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
    size_t common_labels_size; /* how much of labels every sample gets */
};

/* Gives all later samples the label destination="name", or no such label if name is NULL. */
void prometheus_destination(struct prometheus_page *p, const char *name);
/* Chooses the family for the next samples. name must outlive p. */
void prometheus_family(struct prometheus_page *p, const char *name, const char *type,
                       const char *help);
/* Adds a label to the next sample alone. value may be any bytes. */
void prometheus_label(struct prometheus_page *p, const char *name, const char *value);
/* suffix follows the family's name: "", or for a histogram "_bucket", "_count" or "_sum". */
void prometheus_sample(struct prometheus_page *p, const char *suffix, double value);

/* prometheus_family and prometheus_sample in one. */
void prometheus_gauge(struct prometheus_page *p, const char *name, double value, const char *help);
void prometheus_counter(struct prometheus_page *p, const char *name, double value,
                        const char *help);

/* Appends the page's text to out, and frees what p holds. */
void prometheus_finish(struct prometheus_page *p, struct buf *out);
