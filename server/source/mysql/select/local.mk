libserver_a_SOURCES += \
    server/source/mysql/select/key_sql.c server/source/mysql/select/key_sql.h \
    server/source/mysql/select/long_query.c server/source/mysql/select/long_query.h \
    server/source/mysql/select/read_back.c server/source/mysql/select/read_back.h \
    server/source/mysql/select/read_view.c server/source/mysql/select/read_view.h \
    server/source/mysql/select/select.c server/source/mysql/select/select.h \
    server/source/mysql/select/select_json.c server/source/mysql/select/select_json.h \
    server/source/mysql/select/select_plan.c server/source/mysql/select/select_plan.h \
    server/source/mysql/select/select_value.c server/source/mysql/select/select_value.h \
    server/source/mysql/select/table_reader.c server/source/mysql/select/table_reader.h \
    server/source/mysql/select/watermark.c server/source/mysql/select/watermark.h
