libprotocol_a_SOURCES += \
    protocol/alloc.c protocol/alloc.h \
    protocol/attributes.h \
    protocol/buf.c protocol/buf.h \
    protocol/client.c protocol/client.h \
    protocol/decimal.c protocol/decimal.h \
    protocol/entry.c protocol/entry_row.c protocol/entry.h \
    protocol/fields.h \
    protocol/flat.c protocol/flat.h \
    protocol/frame.c protocol/request.c protocol/frame.h \
    protocol/narrow.c protocol/narrow.h \
    protocol/packet.c protocol/packet.h \
    protocol/render.c protocol/render.h \
    protocol/scramble.c protocol/scramble.h \
    protocol/update.c protocol/update.h \
    protocol/view.c protocol/view.h \
    protocol/wire.h

noinst_PROGRAMS = protocol/canal-cat
protocol_canal_cat_LDADD = libprotocol.a $(DEPS_LIBS)

proto_headers = protocol/canal_entry.pb-c.h protocol/canal_packet.pb-c.h
proto_sources = protocol/canal_entry.pb-c.c protocol/canal_packet.pb-c.c
nodist_libprotocol_a_SOURCES = $(proto_sources) $(proto_headers)
BUILT_SOURCES += $(proto_headers)
CLEANFILES += $(proto_sources) $(proto_headers)
EXTRA_DIST += protocol/canal_entry.proto protocol/canal_packet.proto

compile_proto = $(AM_V_GEN)$(PROTOC_C) --proto_path=$(srcdir) --c_out=.
protocol/canal_entry.pb-c.c: protocol/canal_entry.proto
	$(compile_proto) $(srcdir)/protocol/canal_entry.proto
protocol/canal_packet.pb-c.c: protocol/canal_packet.proto
	$(compile_proto) $(srcdir)/protocol/canal_packet.proto
protocol/canal_entry.pb-c.h: protocol/canal_entry.pb-c.c
protocol/canal_packet.pb-c.h: protocol/canal_packet.pb-c.c

# BUILT_SOURCES does not hold when make is asked for a single target.
$(libprotocol_a_OBJECTS) $(t_unit_protocol_entry_OBJECTS) $(t_unit_protocol_flat_OBJECTS) \
    $(t_unit_protocol_frame_OBJECTS): $(proto_headers)
