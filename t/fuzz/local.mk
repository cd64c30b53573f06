check_PROGRAMS += t/unit/fuzz-corpus
t_unit_fuzz_corpus_SOURCES = \
    t/fuzz/main.c t/fuzz/fuzz.c t/fuzz/fuzz.h \
    t/fuzz/binlog.c t/fuzz/dm8.c t/fuzz/files.c t/fuzz/mysql.c t/fuzz/replay.c t/fuzz/sockets.c
t_unit_fuzz_corpus_LDFLAGS = $(AM_LDFLAGS) $(FUZZER_LDFLAGS) \
    -Wl,--wrap=mysql_session_open,--wrap=mysql_session_open_bare,--wrap=mysql_session_close,--wrap=mysql_session_params \
    -Wl,--wrap=mysql_session_errno,--wrap=mysql_session_query,--wrap=mysql_session_send,--wrap=mysql_session_receive \
    -Wl,--wrap=mysql_session_leave_quota
