libserver_a_SOURCES += \
    server/schema/column_filter.c server/schema/column_filter.h \
    server/schema/column_filter_ddl.c server/schema/column_filter_ddl.h \
    server/schema/column_filter_validate.c server/schema/column_filter_validate.h \
    server/schema/column_rules.c server/schema/column_rules.h \
    server/schema/filter.c server/schema/filter.h \
    server/schema/filter_list.c \
    server/schema/filter_merge.c server/schema/filter_merge.h \
    server/schema/history.c server/schema/history.h \
    server/schema/patterns.c server/schema/patterns.h \
    server/schema/shadow.c server/schema/shadow.h \
    server/schema/table.c server/schema/table.h \
    server/schema/table_name.h \
    server/schema/type.c server/schema/type.h \
    server/schema/undo_log.c server/schema/undo_log.h \
    server/schema/value.c server/schema/value.h
