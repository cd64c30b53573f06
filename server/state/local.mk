libserver_a_SOURCES += \
    server/state/backup.c server/state/backup.h \
    server/state/checksum.c server/state/checksum.h \
    server/state/file.c server/state/file.h \
    server/state/history_copy.c server/state/history_copy.h \
    server/state/row.c server/state/row.h \
    server/state/state.c server/state/state.h
