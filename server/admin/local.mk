libserver_a_SOURCES += \
    server/admin/admin.c server/admin/admin.h \
    server/admin/backlog.c server/admin/backlog.h \
    server/admin/cmd.h \
    server/admin/cmd_check.c \
    server/admin/cmd_position.c \
    server/admin/cmd_reload.c \
    server/admin/cmd_schema.c \
    server/admin/cmd_snapshot.c \
    server/admin/cmd_tail.c \
    server/admin/command.c server/admin/command.h \
    server/admin/context.h \
    server/admin/control_protocol.c server/admin/control_protocol.h \
    server/admin/control_server.c server/admin/control_server.h \
    server/admin/health.c server/admin/health.h \
    server/admin/http.c server/admin/http.h \
    server/admin/metrics.c server/admin/metrics.h \
    server/admin/prometheus.c server/admin/prometheus.h \
    server/admin/reload.c server/admin/reload.h \
    server/admin/seek_audit.c server/admin/seek_audit.h \
    server/admin/seek_changelog.c server/admin/seek_changelog.h \
    server/admin/source_query.c server/admin/source_query.h \
    server/admin/status.c \
    server/admin/status_changelog.c server/admin/status_changelog.h \
    server/admin/status_snapshots.c server/admin/status_snapshots.h
