AC_PREREQ([2.69])
AC_INIT([canald], [1.0.0])
AC_CONFIG_SRCDIR([server/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([autoconfig.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
: ${AR_FLAGS=cr} ${ARFLAGS=cr}
AC_SUBST([ARFLAGS])
AM_PROG_AR
AC_PROG_RANLIB

m4_ifndef([PKG_CHECK_MODULES],
    [m4_fatal([pkg-config is missing: install the package pkg-config, or run scripts/deps --build])])
PKG_PROG_PKG_CONFIG

AC_PATH_PROG([PROTOC_C], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [missing="$missing protobuf-c-compiler"])

dnl NEED_LIBRARY(VARIABLE, PKG-CONFIG NAME, DEBIAN PACKAGE)
AC_DEFUN([NEED_LIBRARY], [PKG_CHECK_MODULES([$1], [$2],
    [DEPS_CFLAGS="$DEPS_CFLAGS $$1_CFLAGS" DEPS_LIBS="$DEPS_LIBS $$1_LIBS"],
    [AC_MSG_WARN([the library $2 is missing; its package is $3])
     missing="$missing $3"])])
NEED_LIBRARY([MARIADB], [libmariadb >= 3.3], [libmariadb-dev])
NEED_LIBRARY([ODBC], [odbc], [unixodbc-dev])
NEED_LIBRARY([PROTOBUF_C], [libprotobuf-c], [libprotobuf-c-dev])
NEED_LIBRARY([LIBEVENT], [libevent_core libevent_extra libevent_pthreads], [libevent-dev])
NEED_LIBRARY([SQLITE], [sqlite3], [libsqlite3-dev])
NEED_LIBRARY([PCRE2], [libpcre2-8], [libpcre2-dev])
NEED_LIBRARY([CRYPTO], [libssl libcrypto], [libssl-dev])
NEED_LIBRARY([ZSTD], [libzstd], [libzstd-dev])
NEED_LIBRARY([ZLIB], [zlib], [zlib1g-dev])
NEED_LIBRARY([DEFLATE], [libdeflate], [libdeflate-dev])
NEED_LIBRARY([JANSSON], [jansson], [libjansson-dev])

dnl OPTIONAL_LIBRARY(FEATURE, PKG-CONFIG NAME, DEBIAN PACKAGE,
dnl     WHAT IT IS FOR, [HEADER, CFLAGS, LIBS]) adds --with-feature, which is on if the library is
dnl found. WITH_FEATURE is then both a macro and an Automake conditional. The last three arguments
dnl find a library that has no pkg-config file.
AC_DEFUN([OPTIONAL_LIBRARY], [m4_pushdef([feature], m4_tolower([$1]))
    AC_ARG_WITH(feature, [AS_HELP_STRING([--with-]feature, [$4 (default: if $3 is installed)])])
    found=no
    AS_IF([test "$with_[]feature" != no], [m4_ifval([$5],
        [saved_flags=$CFLAGS saved_libs=$LIBS
         $1_CFLAGS="$6" $1_LIBS="$7" CFLAGS="$CFLAGS $6" LIBS="$7 $LIBS"
         AC_MSG_CHECKING([for $2])
         AC_LINK_IFELSE([AC_LANG_PROGRAM([#include <$5>])], [found=yes])
         AC_MSG_RESULT([$found])
         CFLAGS=$saved_flags LIBS=$saved_libs],
        [PKG_CHECK_MODULES([$1], [$2], [found=yes], [:])])])
    AS_IF([test $found = yes],
        [DEPS_CFLAGS="$DEPS_CFLAGS $$1_CFLAGS" DEPS_LIBS="$DEPS_LIBS $$1_LIBS"
         AC_DEFINE([WITH_$1], [1], [Define to build $4.])],
        [test "$with_[]feature" = yes], [missing="$missing $3"],
        [AC_MSG_NOTICE([building without $4])])
    AM_CONDITIONAL([WITH_$1], [test $found = yes])
    m4_popdef([feature])])
OPTIONAL_LIBRARY([KAFKA], [rdkafka >= 1.8], [librdkafka-dev],
    [Kafka output])
OPTIONAL_LIBRARY([ZOOKEEPER], [zookeeper_mt], [libzookeeper-mt-dev],
    [failover through ZooKeeper], [zookeeper/zookeeper.h], [-DTHREADED], [-lzookeeper_mt])

AS_IF([test -n "$missing"],
    [AC_MSG_ERROR([install these packages, or run scripts/deps --build:$missing])])

dnl The libraries' headers are not held to this project's warnings.
DEPS_CFLAGS=`echo " $DEPS_CFLAGS" | sed 's/ -I/ -isystem /g'`
AC_SUBST([DEPS_CFLAGS])
AC_SUBST([DEPS_LIBS])

WARNING_CFLAGS="-Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes"
WARNING_CFLAGS="$WARNING_CFLAGS -Wmissing-prototypes -Wwrite-strings -Wvla -Wundef"
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])

dnl TRY_FLAG(VARIABLE, CFLAGS OR LDFLAGS, FLAG) adds a flag that the toolchain takes in silence.
AC_DEFUN([TRY_FLAG], [
    AC_MSG_CHECKING([for $3])
    saved_flags=$$2
    $2="$$2 -Werror $3"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([#include <string.h>])],
        [$1="$$1 $3"; AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
    $2=$saved_flags])
AC_ARG_ENABLE([hardening], [AS_HELP_STRING([--disable-hardening],
    [leave out the stack protector, checked string functions and read-only relocations])])
AS_IF([test "$enable_hardening" != no], [
    AS_CASE([" $CPPFLAGS $CFLAGS "], [*_FORTIFY_SOURCE*|*-fsanitize=*], [],
        [TRY_FLAG([HARDENING_CFLAGS], [CFLAGS], [-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2])])
    TRY_FLAG([HARDENING_CFLAGS], [CFLAGS], [-fstack-protector-strong])
    TRY_FLAG([HARDENING_CFLAGS], [CFLAGS], [-fstack-clash-protection])
    TRY_FLAG([HARDENING_CFLAGS], [CFLAGS], [-fcf-protection])
    TRY_FLAG([HARDENING_LDFLAGS], [LDFLAGS], [-Wl,-z,relro,-z,now])])
AC_SUBST([HARDENING_CFLAGS])
AC_SUBST([HARDENING_LDFLAGS])

AC_ARG_ENABLE([crash-points], [AS_HELP_STRING([--enable-crash-points],
    [for tests only: let the environment kill the daemon around its writes])])
AS_IF([test "$enable_crash_points" = yes],
    [AC_DEFINE([WITH_CRASH_POINTS], [1], [Define to build the crash points.])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
