# Only command.c refers to the others, so canald is linked without any of them.
canalctl_SOURCES += server/source/dm8/tools/command.c

libserver_a_SOURCES += \
    server/source/dm8/tools/capture.c server/source/dm8/tools/capture.h \
    server/source/dm8/tools/capture_format.c server/source/dm8/tools/capture_format.h \
    server/source/dm8/tools/pipeline.c server/source/dm8/tools/pipeline.h \
    server/source/dm8/tools/replay.c server/source/dm8/tools/replay.h \
    server/source/dm8/tools/selftest.c server/source/dm8/tools/selftest.h \
    server/source/dm8/tools/selftest_changes.c \
    server/source/dm8/tools/selftest_copy.c server/source/dm8/tools/selftest_copy.h \
    server/source/dm8/tools/selftest_fixture.c server/source/dm8/tools/selftest_fixture.h \
    server/source/dm8/tools/selftest_report.c server/source/dm8/tools/selftest_report.h \
    server/source/dm8/tools/selftest_rows.c server/source/dm8/tools/selftest_rows.h \
    server/source/dm8/tools/selftest_scratch.c server/source/dm8/tools/selftest_scratch.h \
    server/source/dm8/tools/selftest_server.c \
    server/source/dm8/tools/selftest_transactions.c server/source/dm8/tools/selftest_trials.h
