libserver_a_SOURCES += \
    server/state/backup.c server/state/backup.h \
    server/state/checksum.c server/state/checksum.h \
    server/state/column_filter_records.c server/state/column_filter_records.h \
    server/state/cursor_history.c server/state/cursor_history.h \
    server/state/file.c server/state/file.h \
    server/state/row.c server/state/row.h \
    server/state/state.c server/state/state.h
