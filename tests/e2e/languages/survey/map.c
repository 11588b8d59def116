// The twin of map.rs.

#include "gpulse_map.h"

#include <stdio.h>
#include <string.h>

void plugin_describe(void) {
    gp_about("0.1.0", "Uses every import.");
    gp_declare_setting("select", "text-list", "The names to map.", GP_NO_VALUES, GP_NO_PAIRS);
}

void plugin_start(void) {
    gp_select(gp_setting_list("select"));
    gp_log(GP_INFO, "surveying");
}

void plugin_rewrite(gp_item *item) {
    char text[256];
    gp_value gpu = gp_find(gp_item_attributes(item), "gpu");
    if (strcmp(gp_item_kind(item), "event") == 0) {
        snprintf(text, sizeof text, "%s!", gp_item_message(item));
        gp_item_set_message(item, text);
    } else if (strcmp(gp_item_unit(item), "J") == 0 && !(gpu.type == GP_INTEGER && gpu.integer == 4)) {
        gp_item_discard(item);
    } else {
        snprintf(text, sizeof text, "%s.mapped", gp_item_name(item));
        gp_item_set_name(item, text);
        gp_item_set(item, "by", gp_text(gp_item_plugin(item)));
        gp_item_set(item, "card", gpu);
        gp_item_remove(item, "gpu");
    }
}
