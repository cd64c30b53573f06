#include "modules.h"

#include <assert.h>

#include "cluster/settings.h"
#include "instance/sources.h"
#include "output/output.h"
#include "schema/filter.h"
#include "schema/filter_merge.h"

void modules_register(void)
{
    for (const struct source_ops *const *source = sources; *source; source++) {
        assert(!source_missing_member(*source));
        config_add_module(&(*source)->config);
    }
    config_add_module(&source_support_config);
    config_add_module(&filter_config);
    config_add_module(&filter_merge_config);
    for (const struct output_ops *const *output = outputs; *output; output++)
        config_add_module(&(*output)->config);
    config_add_module(&cluster_config);
}
