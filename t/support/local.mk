# The stand-in for a failing disk, linked as a program so that libtool is not needed.
check_PROGRAMS += t/support/libdisk.so
t_support_libdisk_so_SOURCES = t/support/disk.c
# Checked string functions would define pread() in the header.
t_support_libdisk_so_CFLAGS = $(AM_CFLAGS) -fPIC -U_FORTIFY_SOURCE
t_support_libdisk_so_LDFLAGS = -shared
t_support_libdisk_so_LDADD =

# The stand-in for DNS.
check_PROGRAMS += t/support/libdns.so
t_support_libdns_so_SOURCES = t/support/dns.c
t_support_libdns_so_CFLAGS = $(AM_CFLAGS) -fPIC
t_support_libdns_so_LDFLAGS = -shared
t_support_libdns_so_LDADD = -ldl

check_PROGRAMS += t/support/ddl_replay

# Empty, except in a build with ThreadSanitizer.
if WITH_KAFKA
canald_SOURCES += t/support/tsan_threads.c
canalctl_SOURCES += t/support/tsan_threads.c
endif
