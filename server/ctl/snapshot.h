/* snapshot.h: a snapshot's progress, laid out for people. */
#pragma once

#include "admin/control_protocol.h"

/* Appends a phrase such as "3 running: shop.orders, 40% of about 5000 rows". */
void ctl_snapshot_add_summary(struct buf *text, const json_t *snapshot);
