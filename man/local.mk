dist_man_MANS = \
    man/canal.properties.5 \
    man/canalctl.1 \
    man/canald-architecture.7 \
    man/canald-changes.7 \
    man/canald-cluster.7 \
    man/canald-columns.7 \
    man/canald-ddl.7 \
    man/canald-differences.7 \
    man/canald-dm8.7 \
    man/canald-errors.7 \
    man/canald-extending.7 \
    man/canald-figures.7 \
    man/canald-followers.7 \
    man/canald-from-canal.7 \
    man/canald-glossary.7 \
    man/canald-kafka.7 \
    man/canald-limits.7 \
    man/canald-metrics.7 \
    man/canald-missing-rows.7 \
    man/canald-schema.7 \
    man/canald-servers.7 \
    man/canald-snapshot.7 \
    man/canald-tutorial.7 \
    man/canald-values.7 \
    man/canald-verify.7 \
    man/canald.8 \
    man/instance.properties.5
