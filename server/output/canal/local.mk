libserver_a_SOURCES += \
    server/output/canal/connection.c server/output/canal/connection.h \
    server/output/canal/listener.c server/output/canal/listener.h \
    server/output/canal/session.c server/output/canal/session.h
