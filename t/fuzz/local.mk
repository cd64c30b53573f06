check_PROGRAMS += t/unit/fuzz-corpus
t_unit_fuzz_corpus_SOURCES = \
    t/fuzz/main.c t/fuzz/fuzz.c t/fuzz/fuzz.h \
    t/fuzz/binlog.c t/fuzz/dm8.c t/fuzz/files.c t/fuzz/mysql.c t/fuzz/sockets.c
t_unit_fuzz_corpus_LDFLAGS = $(AM_LDFLAGS) $(FUZZER_LDFLAGS) \
    -Wl,--wrap=session_open,--wrap=session_open_bare,--wrap=session_close,--wrap=session_route \
    -Wl,--wrap=session_errno,--wrap=session_query,--wrap=session_send,--wrap=session_receive \
    -Wl,--wrap=session_leave_quota
