libserver_a_SOURCES += \
    server/source/mysql/ddl/alter.c server/source/mysql/ddl/alter.h \
    server/source/mysql/ddl/apply.c server/source/mysql/ddl/apply.h \
    server/source/mysql/ddl/clause.c server/source/mysql/ddl/clause.h \
    server/source/mysql/ddl/database.c server/source/mysql/ddl/database.h \
    server/source/mysql/ddl/definition.c server/source/mysql/ddl/definition.h \
    server/source/mysql/ddl/dependencies.c server/source/mysql/ddl/dependencies.h \
    server/source/mysql/ddl/dml.c server/source/mysql/ddl/dml.h \
    server/source/mysql/ddl/foreign_keys.c server/source/mysql/ddl/foreign_keys.h \
    server/source/mysql/ddl/stored_objects.c server/source/mysql/ddl/stored_objects.h \
    server/source/mysql/ddl/encoding.c server/source/mysql/ddl/encoding.h \
    server/source/mysql/ddl/keys.c server/source/mysql/ddl/keys.h \
    server/source/mysql/ddl/label.c server/source/mysql/ddl/label.h \
    server/source/mysql/ddl/later.c server/source/mysql/ddl/later.h \
    server/source/mysql/ddl/lexer.c server/source/mysql/ddl/lexer.h \
    server/source/mysql/ddl/name.c server/source/mysql/ddl/name.h \
    server/source/mysql/ddl/parsed.c server/source/mysql/ddl/parsed.h \
    server/source/mysql/ddl/statement.c server/source/mysql/ddl/statement.h \
    server/source/mysql/ddl/stored.c \
    server/source/mysql/ddl/table.c server/source/mysql/ddl/table.h \
    server/source/mysql/ddl/temporary.c server/source/mysql/ddl/temporary.h \
    server/source/mysql/ddl/type.c server/source/mysql/ddl/type.h \
    server/source/mysql/ddl/undo.c \
    server/source/mysql/ddl/wording.c server/source/mysql/ddl/wording.h

check_PROGRAMS += t/unit/ddl_name t/unit/ddl_shape t/unit/ddl_undo
noinst_HEADERS += t/unit/ddl_bench.h
dist_man_MANS += man/canald-ddl.7
