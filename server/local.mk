canald_SOURCES += \
    server/daemon.c server/daemon.h \
    server/main.c

libserver_a_SOURCES += \
    server/modules.c server/modules.h

include server/base/local.mk
include server/config/local.mk
include server/schema/local.mk
include server/db/local.mk
include server/store/local.mk
include server/source/local.mk
include server/snapshot/local.mk
include server/state/local.mk
include server/instance/local.mk
include server/output/local.mk
include server/cluster/local.mk
include server/admin/local.mk
include server/verify/local.mk
include server/ctl/local.mk
