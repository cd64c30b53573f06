libserver_a_SOURCES += \
    server/source/mysql/ddl/alter.c server/source/mysql/ddl/alter.h \
    server/source/mysql/ddl/apply.c server/source/mysql/ddl/apply.h \
    server/source/mysql/ddl/ast.h \
    server/source/mysql/ddl/charset_names.c server/source/mysql/ddl/charset_names.h \
    server/source/mysql/ddl/database.c server/source/mysql/ddl/database.h \
    server/source/mysql/ddl/dependencies.c server/source/mysql/ddl/dependencies.h \
    server/source/mysql/ddl/dml.c server/source/mysql/ddl/dml.h \
    server/source/mysql/ddl/foreign_keys.c server/source/mysql/ddl/foreign_keys.h \
    server/source/mysql/ddl/keys.c server/source/mysql/ddl/keys.h \
    server/source/mysql/ddl/label.c server/source/mysql/ddl/label.h \
    server/source/mysql/ddl/lexer.c server/source/mysql/ddl/lexer.h \
    server/source/mysql/ddl/name.c server/source/mysql/ddl/name.h \
    server/source/mysql/ddl/parse_column.c server/source/mysql/ddl/parse_column.h \
    server/source/mysql/ddl/parse_table.c server/source/mysql/ddl/parse_table.h \
    server/source/mysql/ddl/parser.c server/source/mysql/ddl/parser.h \
    server/source/mysql/ddl/redo_stack.c server/source/mysql/ddl/redo_stack.h \
    server/source/mysql/ddl/server_generated.c server/source/mysql/ddl/server_generated.h \
    server/source/mysql/ddl/statement.c server/source/mysql/ddl/statement.h \
    server/source/mysql/ddl/stored_objects.c server/source/mysql/ddl/stored_objects.h \
    server/source/mysql/ddl/table.c server/source/mysql/ddl/table.h \
    server/source/mysql/ddl/table_record.c \
    server/source/mysql/ddl/temporary.c server/source/mysql/ddl/temporary.h \
    server/source/mysql/ddl/type.c server/source/mysql/ddl/type.h \
    server/source/mysql/ddl/undo.c
