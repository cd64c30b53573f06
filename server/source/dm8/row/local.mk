libserver_a_SOURCES += \
    server/source/dm8/row/inexact.c server/source/dm8/row/inexact.h \
    server/source/dm8/row/redo.c server/source/dm8/row/redo.h \
    server/source/dm8/row/redo_lexer.h \
    server/source/dm8/row/redo_value.c server/source/dm8/row/redo_value.h \
    server/source/dm8/row/table_cache.c server/source/dm8/row/table_cache.h
