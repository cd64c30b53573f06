libserver_a_SOURCES += \
    server/source/mysql/binlog/boundary.c server/source/mysql/binlog/boundary.h \
    server/source/mysql/binlog/decompress.c server/source/mysql/binlog/decompress.h \
    server/source/mysql/binlog/dump.c server/source/mysql/binlog/dump.h \
    server/source/mysql/binlog/event.h \
    server/source/mysql/binlog/files.c server/source/mysql/binlog/files.h \
    server/source/mysql/binlog/gtid.c server/source/mysql/binlog/gtid.h \
    server/source/mysql/binlog/inflate.c server/source/mysql/binlog/inflate.h \
    server/source/mysql/binlog/query.c server/source/mysql/binlog/query.h \
    server/source/mysql/binlog/schema_rule.c server/source/mysql/binlog/schema_rule.h \
    server/source/mysql/binlog/walk.c server/source/mysql/binlog/walk.h
