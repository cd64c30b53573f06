libserver_a_SOURCES += \
    server/source/mysql/missing/effects.c server/source/mysql/missing/effects.h \
    server/source/mysql/missing/parent_rows.c server/source/mysql/missing/parent_rows.h \
    server/source/mysql/missing/search.c server/source/mysql/missing/search.h
