libserver_a_SOURCES += \
    server/source/dm8/logminer/archives.c server/source/dm8/logminer/archives.h \
    server/source/dm8/logminer/contents.h \
    server/source/dm8/logminer/fragments.c server/source/dm8/logminer/fragments.h \
    server/source/dm8/logminer/logminer.c server/source/dm8/logminer/logminer.h \
    server/source/dm8/logminer/poll.c server/source/dm8/logminer/poll.h \
    server/source/dm8/logminer/reassembly.c server/source/dm8/logminer/reassembly.h \
    server/source/dm8/logminer/refetch.c server/source/dm8/logminer/refetch.h \
    server/source/dm8/logminer/start_search.c server/source/dm8/logminer/start_search.h \
    server/source/dm8/logminer/unarchived.c server/source/dm8/logminer/unarchived.h
