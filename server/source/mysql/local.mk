libserver_a_SOURCES += \
    server/source/mysql/admin.c server/source/mysql/admin.h \
    server/source/mysql/canal_cursor.c server/source/mysql/canal_cursor.h \
    server/source/mysql/continuity.c server/source/mysql/continuity.h \
    server/source/mysql/emit.c server/source/mysql/emit.h \
    server/source/mysql/first_start.c server/source/mysql/first_start.h \
    server/source/mysql/locate.c server/source/mysql/locate.h \
    server/source/mysql/mysql.c server/source/mysql/mysql.h \
    server/source/mysql/partition_key.c server/source/mysql/partition_key.h \
    server/source/mysql/position.c server/source/mysql/position.h \
    server/source/mysql/prefilter.c server/source/mysql/prefilter.h \
    server/source/mysql/preflight.c server/source/mysql/preflight.h \
    server/source/mysql/settings.c server/source/mysql/settings.h \
    server/source/mysql/sql_text.c server/source/mysql/sql_text.h \
    server/source/mysql/start.c server/source/mysql/start.h \
    server/source/mysql/stream.c server/source/mysql/stream.h \
    server/source/mysql/transaction.c server/source/mysql/transaction.h \
    server/source/mysql/variable.c server/source/mysql/variable.h \
    server/source/mysql/xa.c server/source/mysql/xa.h

include server/source/mysql/binlog/local.mk
include server/source/mysql/catalog/local.mk
include server/source/mysql/ddl/local.mk
include server/source/mysql/missing/local.mk
include server/source/mysql/preflight/local.mk
include server/source/mysql/row/local.mk
include server/source/mysql/select/local.mk
