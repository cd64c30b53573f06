# Each folder lists its own sources in a local.mk.

AM_CPPFLAGS = -include autoconfig.h -I$(srcdir)/server $(DEPS_CFLAGS) \
    -DSYSCONFDIR='"$(sysconfdir)"' -DLOCALSTATEDIR='"$(localstatedir)"'
AM_CFLAGS = -std=gnu11 -pthread $(WARNING_CFLAGS) $(HARDENING_CFLAGS)
AM_LDFLAGS = -Wl,--as-needed $(HARDENING_LDFLAGS)
LDADD = libserver.a libprotocol.a $(DEPS_LIBS) -lm

bin_PROGRAMS = canald canalctl
canald_SOURCES =
canalctl_SOURCES =

noinst_LIBRARIES = libprotocol.a libserver.a
libprotocol_a_SOURCES =
libserver_a_SOURCES =

check_PROGRAMS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =

include protocol/local.mk
include server/local.mk
include man/local.mk
include scripts/local.mk
include t/local.mk
include t/unit/local.mk
include t/support/dm8-standin/local.mk
include t/fuzz/local.mk
include t/support/local.mk
include t/bench/local.mk
