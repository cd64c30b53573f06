#include "schema/type.h"

#include <stdlib.h>

#include "protocol/alloc.h"

void type_clear(struct type *type)
{
    free(type->text);
    free(type->charset);
    free(type->collation);
    labels_free(type->labels);
    *type = (struct type){ 0 };
}

struct type type_copy(const struct type *type)
{
    struct type copy = *type;
    copy.text = xstrdup(type->text);
    copy.charset = xstrdup(type->charset);
    copy.collation = xstrdup(type->collation);
    copy.labels = labels_copy(type->labels);
    return copy;
}

struct labels *labels_new(void)
{
    return xcalloc(1, sizeof(struct labels));
}

struct labels *labels_copy(const struct labels *labels)
{
    if (!labels)
        return NULL;
    struct labels *copy = labels_new();
    buf_add_span(&copy->text, buf_span(&labels->text));
    buf_add_span(&copy->ends, buf_span(&labels->ends));
    copy->count = labels->count;
    return copy;
}

void labels_free(struct labels *labels)
{
    if (!labels)
        return;
    buf_free(&labels->text);
    buf_free(&labels->ends);
    free(labels);
}

void labels_add(struct labels *labels, struct span label)
{
    buf_add_span(&labels->text, label);
    buf_add(&labels->ends, &labels->text.size, sizeof labels->text.size);
    labels->count++;
}
