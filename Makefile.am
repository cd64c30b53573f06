# Each folder lists its own sources and unit tests in a local.mk.

AM_CPPFLAGS = -include autoconfig.h -I$(srcdir)/server $(DEPS_CFLAGS) \
    -DSYSCONFDIR='"$(sysconfdir)"' -DLOCALSTATEDIR='"$(localstatedir)"'
AM_CFLAGS = -std=gnu11 -pthread $(WARNING_CFLAGS) $(HARDENING_CFLAGS)
AM_LDFLAGS = -Wl,--as-needed $(HARDENING_LDFLAGS)
LDADD = libserver.a libprotocol.a $(DEPS_LIBS) -lm

bin_PROGRAMS = canald canalctl
canald_SOURCES = server/main.c server/daemon.c server/daemon.h
canalctl_SOURCES =

noinst_LIBRARIES = libprotocol.a libserver.a
libprotocol_a_SOURCES =
libserver_a_SOURCES =

check_PROGRAMS =
dist_man_MANS =
noinst_HEADERS = t/unit/tap.h
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =

include protocol/local.mk
include server/base/local.mk
include server/config/local.mk
include server/schema/local.mk
include server/store/local.mk
include server/source/local.mk
include server/snapshot/local.mk
include server/source/mysql/link/local.mk
include server/source/mysql/ddl/local.mk
include server/source/mysql/row/local.mk
include server/source/mysql/catalog/local.mk
include server/source/mysql/scan/local.mk
include server/source/mysql/missing/local.mk
include server/source/mysql/local.mk
include server/source/dm8/local.mk
include server/state/local.mk
include server/instance/local.mk
include server/cluster/local.mk
include server/net/local.mk
include server/mq/local.mk
include server/service/local.mk
include server/admin/local.mk
include server/verify/local.mk
include server/ctl/local.mk
include man/local.mk
include scripts/local.mk
include t/local.mk
include t/support/dm8-standin/local.mk
include t/fuzz/local.mk
include t/support/local.mk
include t/bench/local.mk
