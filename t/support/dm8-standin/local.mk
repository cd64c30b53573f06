# The stand-in for DM8: an ODBC driver, linked as a program so that libtool is not needed.
check_PROGRAMS += t/support/dm8-standin/libdm8standin.so t/support/dm8-standin/dm8sql

t_support_dm8_standin_libdm8standin_so_SOURCES = \
    t/support/dm8-standin/account.c t/support/dm8-standin/account.h \
    t/support/dm8-standin/archive.c t/support/dm8-standin/archive.h \
    t/support/dm8-standin/catalog.c t/support/dm8-standin/catalog.h \
    t/support/dm8-standin/connection.c \
    t/support/dm8-standin/control.c t/support/dm8-standin/control.h \
    t/support/dm8-standin/convert.c t/support/dm8-standin/convert.h \
    t/support/dm8-standin/ddl.c t/support/dm8-standin/ddl.h \
    t/support/dm8-standin/dml.c t/support/dm8-standin/dml.h \
    t/support/dm8-standin/execute.c t/support/dm8-standin/execute.h \
    t/support/dm8-standin/handle.h \
    t/support/dm8-standin/layout.c t/support/dm8-standin/layout.h \
    t/support/dm8-standin/lexer.c t/support/dm8-standin/lexer.h \
    t/support/dm8-standin/mining.c t/support/dm8-standin/mining.h \
    t/support/dm8-standin/partition.c t/support/dm8-standin/partition.h \
    t/support/dm8-standin/query.c t/support/dm8-standin/query.h \
    t/support/dm8-standin/redo.c t/support/dm8-standin/redo.h \
    t/support/dm8-standin/scan.c t/support/dm8-standin/scan.h \
    t/support/dm8-standin/server.c t/support/dm8-standin/server.h \
    t/support/dm8-standin/statement.c \
    t/support/dm8-standin/store.c t/support/dm8-standin/store.h \
    t/support/dm8-standin/transaction.c t/support/dm8-standin/transaction.h \
    t/support/dm8-standin/types.c t/support/dm8-standin/types.h \
    t/support/dm8-standin/view.c t/support/dm8-standin/view.h
# No path leads to server/: the stand-in shares nothing with the reader that it tests.
t_support_dm8_standin_libdm8standin_so_CPPFLAGS = -include autoconfig.h $(DEPS_CFLAGS)
t_support_dm8_standin_libdm8standin_so_CFLAGS = $(AM_CFLAGS) -fPIC -fno-semantic-interposition
t_support_dm8_standin_libdm8standin_so_LDFLAGS = -shared -Wl,-Bsymbolic -Wl,-z,nodelete \
    -Wl,--version-script=$(srcdir)/t/support/dm8-standin/exports.map
t_support_dm8_standin_libdm8standin_so_LDADD = $(SQLITE_LIBS) -lodbcinst

t_support_dm8_standin_dm8sql_SOURCES = t/support/dm8-standin/dm8sql.c
t_support_dm8_standin_dm8sql_LDADD = $(ODBC_LIBS)
