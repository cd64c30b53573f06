#include "admin/prometheus.h"

#include <stdlib.h>

#include "base/utf8.h"
#include "protocol/alloc.h"

struct prometheus_family {
    const char *name;
    struct buf text;
    struct prometheus_family *next;
};

void prometheus_destination(struct prometheus_page *p, const char *name)
{
    p->labels.size = 0;
    if (name)
        prometheus_label(p, "destination", name);
    p->common_labels_size = p->labels.size;
}

void prometheus_family(struct prometheus_page *p, const char *name, const char *type,
                       const char *help)
{
    p->current = map_get(&p->by_name, span_of(name));
    if (p->current)
        return;
    p->current = xcalloc(1, sizeof *p->current);
    p->current->name = name;
    buf_printf(&p->current->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
    map_put(&p->by_name, span_of(name), p->current);
    *(p->last ? &p->last->next : &p->first) = p->current;
    p->last = p->current;
}

void prometheus_label(struct prometheus_page *p, const char *name, const char *value)
{
    struct buf text = { 0 };
    utf8_add_repaired(&text, span_of(value));
    buf_printf(&p->labels, "%s%s=\"", p->labels.size > 0 ? "," : "", name);
    for (const char *c = buf_text(&text); *c; c++) {
        if (*c == '\\' || *c == '"' || *c == '\n')
            buf_add_byte(&p->labels, '\\');
        buf_add_byte(&p->labels, *c == '\n' ? 'n' : (uint8_t)*c);
    }
    buf_add_byte(&p->labels, '"');
    buf_free(&text);
}

void prometheus_sample(struct prometheus_page *p, const char *suffix, double value)
{
    struct buf *text = &p->current->text;
    buf_printf(text, "%s%s", p->current->name, suffix);
    if (p->labels.size > 0)
        buf_printf(text, "{%s}", buf_text(&p->labels));
    buf_printf(text, " %.15g\n", value);
    p->labels.size = p->common_labels_size;
}

void prometheus_gauge(struct prometheus_page *p, const char *name, double value, const char *help)
{
    prometheus_family(p, name, "gauge", help);
    prometheus_sample(p, "", value);
}

void prometheus_counter(struct prometheus_page *p, const char *name, double value, const char *help)
{
    prometheus_family(p, name, "counter", help);
    prometheus_sample(p, "", value);
}

void prometheus_finish(struct prometheus_page *p, struct buf *out)
{
    for (struct prometheus_family *f = p->first; f; f = f->next) {
        buf_add_span(out, buf_span(&f->text));
        buf_free(&f->text);
    }
    map_clear(&p->by_name, free);
    buf_free(&p->labels);
    *p = (struct prometheus_page){ 0 };
}
