libserver_a_SOURCES += \
    server/base/cancel.c server/base/cancel.h \
    server/base/clock.c server/base/clock.h \
    server/base/crash.c server/base/crash.h \
    server/base/datetime.c server/base/datetime.h \
    server/base/digits.h \
    server/base/error.c server/base/error.h \
    server/base/float.c server/base/float.h \
    server/base/input.h \
    server/base/kvline.c server/base/kvline.h \
    server/base/log.c server/base/log.h \
    server/base/map.c server/base/map.h \
    server/base/notify.c server/base/notify.h \
    server/base/number.c server/base/number.h \
    server/base/socket.c server/base/socket.h \
    server/base/text.c server/base/text.h \
    server/base/timezone.c server/base/timezone.h \
    server/base/utf8.c server/base/utf8.h \
    server/base/worker.c server/base/worker.h \
    server/base/write_batch.h
