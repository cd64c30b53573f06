/* jaas.h: the options of a Java login module, as Kafka's Java client is given them. Any thread. */
#pragma once

/* text is one module, `CLASS required NAME="VALUE" ...;`, or a file of sections, of which
 * KafkaClient counts. Returns that option's value, which the caller frees, or NULL. */
char *kafka_jaas_option(const char *text, const char *name);
