libserver_a_SOURCES += \
    server/source/mysql/row/column_codec.c server/source/mysql/row/column_codec.h \
    server/source/mysql/row/decimal.c server/source/mysql/row/decimal.h \
    server/source/mysql/row/decoder.c server/source/mysql/row/decoder.h \
    server/source/mysql/row/image.c server/source/mysql/row/image.h \
    server/source/mysql/row/jsonb.c server/source/mysql/row/jsonb.h \
    server/source/mysql/row/jsonb_diff.c server/source/mysql/row/jsonb_diff.h \
    server/source/mysql/row/row_codec.c server/source/mysql/row/row_codec.h \
    server/source/mysql/row/rows_event.c server/source/mysql/row/rows_event.h \
    server/source/mysql/row/table_cache.c server/source/mysql/row/table_cache.h \
    server/source/mysql/row/table_diff.c server/source/mysql/row/table_diff.h \
    server/source/mysql/row/table_map.h \
    server/source/mysql/row/table_map_check.c server/source/mysql/row/table_map_check.h \
    server/source/mysql/row/table_map_columns.c server/source/mysql/row/table_map_columns.h \
    server/source/mysql/row/temporal.c server/source/mysql/row/temporal.h \
    server/source/mysql/row/value.c server/source/mysql/row/value.h \
    server/source/mysql/row/value_format.h
