libserver_a_SOURCES += \
    server/store/batches.c server/store/batches.h \
    server/store/block.c server/store/block.h \
    server/store/checkpoints.c server/store/checkpoints.h \
    server/store/ring.c server/store/ring.h
