libserver_a_SOURCES += \
    server/verify/compare.c server/verify/compare.h \
    server/verify/mapping.c server/verify/mapping.h \
    server/verify/normalize.c server/verify/normalize.h \
    server/verify/other_tables.c server/verify/other_tables.h \
    server/verify/ranges.c server/verify/ranges.h \
    server/verify/recheck.c server/verify/recheck.h \
    server/verify/scratch_db.c server/verify/scratch_db.h \
    server/verify/table_pair.c server/verify/table_pair.h \
    server/verify/target.c server/verify/target.h \
    server/verify/verify.c server/verify/verify.h
