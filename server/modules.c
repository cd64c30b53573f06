#include "modules.h"

#include "cluster/settings.h"
#include "output/kafka/settings.h"
#include "schema/filter_validate.h"

static const struct config_module tcp_config = { .kind = CONFIG_OUTPUT, .name = "tcp" };

void modules_register(void)
{
    config_add_module(&filter_config);
    config_add_module(&tcp_config);
    config_add_module(&kafka_config);
    config_add_module(&cluster_config);
}
