libserver_a_SOURCES += \
    server/source/dm8/select/lob_writes.c server/source/dm8/select/lob_writes.h \
    server/source/dm8/select/lookup.c server/source/dm8/select/lookup.h \
    server/source/dm8/select/select.c server/source/dm8/select/select.h \
    server/source/dm8/select/select_keys.c server/source/dm8/select/select_keys.h \
    server/source/dm8/select/select_plan.c server/source/dm8/select/select_plan.h \
    server/source/dm8/select/select_value.c server/source/dm8/select/select_value.h \
    server/source/dm8/select/table_list.c server/source/dm8/select/table_list.h \
    server/source/dm8/select/table_reader.c server/source/dm8/select/table_reader.h \
    server/source/dm8/select/unlogged.c server/source/dm8/select/unlogged.h
