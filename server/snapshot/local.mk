libserver_a_SOURCES += \
    server/snapshot/chunk.c server/snapshot/chunk.h \
    server/snapshot/keyless.c server/snapshot/keyless.h \
    server/snapshot/queue.c server/snapshot/queue.h \
    server/snapshot/read_back.c server/snapshot/read_back.h \
    server/snapshot/request.c server/snapshot/request.h \
    server/snapshot/row_keys.c server/snapshot/row_keys.h \
    server/snapshot/row_spool.c server/snapshot/row_spool.h \
    server/snapshot/snapshot.c server/snapshot/snapshot.h \
    server/snapshot/table_selection.c server/snapshot/table_selection.h \
    server/snapshot/task.c server/snapshot/task.h \
    server/snapshot/where.c server/snapshot/where.h \
    server/snapshot/window.c server/snapshot/window.h \
    server/snapshot/window_emit.c server/snapshot/window_emit.h
