libserver_a_SOURCES += \
    server/cluster/settings.c server/cluster/settings.h

if WITH_ZOOKEEPER
libserver_a_SOURCES += \
    server/cluster/acl.c server/cluster/acl.h \
    server/cluster/canal_clients.c server/cluster/canal_clients.h \
    server/cluster/canal_nodes.c server/cluster/canal_nodes.h \
    server/cluster/cluster.c server/cluster/cluster.h \
    server/cluster/election.c server/cluster/election.h \
    server/cluster/liveness.c server/cluster/liveness.h \
    server/cluster/preflight.c server/cluster/preflight.h \
    server/cluster/resolver.c server/cluster/resolver.h \
    server/cluster/tunnel.c server/cluster/tunnel.h \
    server/cluster/zk.c server/cluster/zk.h \
    server/cluster/zk_history.c server/cluster/zk_history.h \
    server/cluster/zk_state.c server/cluster/zk_state.h
endif
