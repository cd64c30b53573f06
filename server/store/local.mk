libserver_a_SOURCES += \
    server/store/appender.c server/store/appender.h \
    server/store/batches.c server/store/batches.h \
    server/store/block.c server/store/block.h \
    server/store/changelog.c server/store/changelog.h \
    server/store/changelog_index.c server/store/changelog_index.h \
    server/store/changelog_load.c \
    server/store/changelog_locate.c \
    server/store/changelog_reader.c server/store/changelog_reader.h \
    server/store/changelog_setup.h \
    server/store/changelog_writer.c server/store/changelog_writer.h \
    server/store/checkpoints.c server/store/checkpoints.h \
    server/store/definitions.c server/store/definitions.h \
    server/store/page.h \
    server/store/position.h \
    server/store/record.h \
    server/store/ring.c server/store/ring.h \
    server/store/segment.c server/store/segment.h
