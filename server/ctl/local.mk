canalctl_SOURCES += \
    server/ctl/check.c \
    server/ctl/command.h \
    server/ctl/control_client.c server/ctl/control_client.h \
    server/ctl/main.c \
    server/ctl/offline.c server/ctl/offline.h \
    server/ctl/position.c \
    server/ctl/print.c server/ctl/print.h \
    server/ctl/reload.c \
    server/ctl/schema.c \
    server/ctl/snapshot.c \
    server/ctl/status.c \
    server/ctl/tail.c \
    server/ctl/verify.c server/ctl/verify.h \
    server/ctl/verify_options.c server/ctl/verify_options.h \
    server/ctl/verify_repair.c server/ctl/verify_repair.h \
    server/ctl/verify_report.c server/ctl/verify_report.h
