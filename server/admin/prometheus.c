#include "admin/prometheus.h"

#include <stdlib.h>

#include "base/utf8.h"
#include "protocol/alloc.h"

struct family {
    const char *name;
    struct buf text;
    struct family *next;
};

void page_destination(struct page *p, const char *name)
{
    p->labels.size = 0;
    if (name)
        page_label(p, "destination", name);
    p->lasting_labels = p->labels.size;
}

void page_family(struct page *p, const char *name, const char *type, const char *help)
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

void page_label(struct page *p, const char *name, const char *value)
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

void page_sample(struct page *p, const char *suffix, double value)
{
    struct buf *text = &p->current->text;
    buf_printf(text, "%s%s", p->current->name, suffix);
    if (p->labels.size > 0)
        buf_printf(text, "{%s}", buf_text(&p->labels));
    buf_printf(text, " %.15g\n", value);
    p->labels.size = p->lasting_labels;
}

void page_gauge(struct page *p, const char *name, double value, const char *help)
{
    page_family(p, name, "gauge", help);
    page_sample(p, "", value);
}

void page_counter(struct page *p, const char *name, double value, const char *help)
{
    page_family(p, name, "counter", help);
    page_sample(p, "", value);
}

void page_finish(struct page *p, struct buf *out)
{
    for (struct family *f = p->first; f; f = f->next) {
        buf_add_span(out, buf_span(&f->text));
        buf_free(&f->text);
    }
    map_clear(&p->by_name, free);
    buf_free(&p->labels);
    *p = (struct page){ 0 };
}
