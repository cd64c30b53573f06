# Each test is a program of its own, linked with libserver.a and libprotocol.a.
check_PROGRAMS += \
    t/unit/base/descriptors \
    t/unit/base/float \
    t/unit/base/log \
    t/unit/base/text \
    t/unit/base/timezone \
    t/unit/config/directory \
    t/unit/config/follower \
    t/unit/config/manual \
    t/unit/config/properties \
    t/unit/config/values \
    t/unit/db/key \
    t/unit/db/keyset \
    t/unit/db/mysql_packets \
    t/unit/db/mysql_type \
    t/unit/instance/scope \
    t/unit/instance/third_source \
    t/unit/protocol/alloc \
    t/unit/protocol/entry \
    t/unit/protocol/flat \
    t/unit/protocol/frame \
    t/unit/protocol/render \
    t/unit/schema/column_filter \
    t/unit/schema/filter \
    t/unit/schema/value \
    t/unit/source/canal_cursor \
    t/unit/source/compare \
    t/unit/source/dm8/archives \
    t/unit/source/dm8/column_ids \
    t/unit/source/dm8/ddl \
    t/unit/source/dm8/redo \
    t/unit/source/dm8/replay \
    t/unit/source/dm8/select_value \
    t/unit/source/dm8/standin \
    t/unit/source/dm8/type \
    t/unit/source/mysql/column_ids \
    t/unit/source/mysql/ddl_apply \
    t/unit/source/mysql/ddl_entry \
    t/unit/source/mysql/ddl_undo \
    t/unit/source/mysql/decoder \
    t/unit/source/mysql/gtid \
    t/unit/source/mysql/overrides \
    t/unit/source/replay \
    t/unit/source/spool \
    t/unit/state/state \
    t/unit/store/batches \
    t/unit/store/changelog \
    t/unit/store/ring

t_unit_instance_third_source_SOURCES = t/unit/instance/third_source.c \
    t/unit/instance/counter_source.c t/unit/instance/counter_source.h
t_unit_source_dm8_standin_LDADD = $(ODBC_LIBS)
