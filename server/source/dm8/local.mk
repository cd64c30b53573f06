libserver_a_SOURCES += \
    server/source/dm8/admin.c server/source/dm8/admin.h \
    server/source/dm8/datetime.c server/source/dm8/datetime.h \
    server/source/dm8/dm8.c server/source/dm8/dm8.h \
    server/source/dm8/emit.c server/source/dm8/emit.h \
    server/source/dm8/login.c server/source/dm8/login.h \
    server/source/dm8/missing.c server/source/dm8/missing.h \
    server/source/dm8/position.c server/source/dm8/position.h \
    server/source/dm8/preflight.c server/source/dm8/preflight.h \
    server/source/dm8/session.c server/source/dm8/session.h \
    server/source/dm8/settings.c server/source/dm8/settings.h \
    server/source/dm8/start.c server/source/dm8/start.h \
    server/source/dm8/stream.c server/source/dm8/stream.h

include server/source/dm8/ddl/local.mk
include server/source/dm8/logminer/local.mk
include server/source/dm8/row/local.mk
include server/source/dm8/select/local.mk
include server/source/dm8/tools/local.mk
