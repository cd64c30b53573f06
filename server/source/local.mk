libserver_a_SOURCES += \
    server/source/canal_cursor.c server/source/canal_cursor.h \
    server/source/emitter.c server/source/emitter.h \
    server/source/missing_rows.c server/source/missing_rows.h \
    server/source/note.c server/source/note.h \
    server/source/partition_key.c server/source/partition_key.h \
    server/source/recorder.c server/source/recorder.h \
    server/source/remedy.c server/source/remedy.h \
    server/source/replay.c server/source/replay.h \
    server/source/replay_filter.c server/source/replay_filter.h \
    server/source/source.c server/source/source.h \
    server/source/spool.c server/source/spool.h \
    server/source/stats.h \
    server/source/table_reader.h

include server/source/dm8/local.mk
include server/source/mysql/local.mk
