libserver_a_SOURCES += \
    server/db/db.c server/db/db.h \
    server/db/dialect.c server/db/dialect.h \
    server/db/key.c server/db/key.h \
    server/db/keyset.c server/db/keyset.h \
    server/db/mysql.c server/db/mysql.h \
    server/db/mysql_charset.c server/db/mysql_charset.h \
    server/db/mysql_charset_list.c server/db/mysql_charset_list.h \
    server/db/mysql_conn_params.h \
    server/db/mysql_describe.c server/db/mysql_describe.h \
    server/db/mysql_login.c server/db/mysql_login.h \
    server/db/mysql_packets.c server/db/mysql_packets.h \
    server/db/mysql_quota.c server/db/mysql_quota.h \
    server/db/mysql_select.c server/db/mysql_select.h \
    server/db/mysql_server_info.c server/db/mysql_server_info.h \
    server/db/mysql_session.c server/db/mysql_session.h \
    server/db/mysql_type.c server/db/mysql_type.h \
    server/db/odbc.c server/db/odbc.h \
    server/db/odbc_conn.c server/db/odbc_conn.h \
    server/db/odbc_driver.c server/db/odbc_driver.h \
    server/db/odbc_query.h
