libserver_a_SOURCES += \
    server/source/dm8/ddl/ast.h \
    server/source/dm8/ddl/cascade.c server/source/dm8/ddl/cascade.h \
    server/source/dm8/ddl/catalog.c server/source/dm8/ddl/catalog.h \
    server/source/dm8/ddl/catalog_at.c server/source/dm8/ddl/catalog_at.h \
    server/source/dm8/ddl/column_filter.c server/source/dm8/ddl/column_filter.h \
    server/source/dm8/ddl/current_names.c server/source/dm8/ddl/current_names.h \
    server/source/dm8/ddl/ddl_apply.c \
    server/source/dm8/ddl/ddl_event.c server/source/dm8/ddl/ddl_event.h \
    server/source/dm8/ddl/lexer.c server/source/dm8/ddl/lexer.h \
    server/source/dm8/ddl/parse_table.c server/source/dm8/ddl/parse_table.h \
    server/source/dm8/ddl/parser.c server/source/dm8/ddl/parser.h \
    server/source/dm8/ddl/rewind.c server/source/dm8/ddl/rewind.h \
    server/source/dm8/ddl/schema.c server/source/dm8/ddl/schema.h \
    server/source/dm8/ddl/table.c server/source/dm8/ddl/table.h \
    server/source/dm8/ddl/type.c server/source/dm8/ddl/type.h
