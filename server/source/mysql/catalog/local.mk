libserver_a_SOURCES += \
    server/source/mysql/catalog/cache.c server/source/mysql/catalog/cache.h \
    server/source/mysql/catalog/catalog.c server/source/mysql/catalog/catalog.h \
    server/source/mysql/catalog/column_filter.c server/source/mysql/catalog/column_filter.h \
    server/source/mysql/catalog/ddl_range.c server/source/mysql/catalog/ddl_range.h \
    server/source/mysql/catalog/dependencies.c server/source/mysql/catalog/dependencies.h \
    server/source/mysql/catalog/drift.c server/source/mysql/catalog/drift.h \
    server/source/mysql/catalog/enum_labels.c server/source/mysql/catalog/enum_labels.h \
    server/source/mysql/catalog/foreign_key_drift.c \
    server/source/mysql/catalog/foreign_key_drift.h \
    server/source/mysql/catalog/information_schema.c \
    server/source/mysql/catalog/information_schema.h \
    server/source/mysql/catalog/load.c server/source/mysql/catalog/load.h \
    server/source/mysql/catalog/lookahead.c server/source/mysql/catalog/lookahead.h \
    server/source/mysql/catalog/override.c server/source/mysql/catalog/override.h \
    server/source/mysql/catalog/override_request.c \
    server/source/mysql/catalog/override_request.h \
    server/source/mysql/catalog/restore.c server/source/mysql/catalog/restore.h \
    server/source/mysql/catalog/table_ids.c server/source/mysql/catalog/table_ids.h \
    server/source/mysql/catalog/temporary_renames.c \
    server/source/mysql/catalog/temporary_renames.h
