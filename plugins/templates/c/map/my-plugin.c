#include "gpulse_map.h"

#include <string.h>

static char *team;

void plugin_describe(void) {
    gp_about("0.1.0", "Gives a team to series that have none.");
    gp_declare_setting("metrics", "text-list", "The names to work on, in which `*` stands for any text.",
                       GP_VALUES(gp_text("gpu.*")), GP_NO_PAIRS);
    gp_declare_setting("team", "text", "The value of the `team` attribute.", GP_VALUES(gp_text("unassigned")),
                       GP_NO_PAIRS);
}

void plugin_start(void) {
    gp_select(gp_setting_list("metrics"));
    team = strdup(gp_setting("team").text);
}

void plugin_rewrite(gp_item *item) {
    if (gp_find(gp_item_attributes(item), "team").type == GP_ABSENT) gp_item_set(item, "team", gp_text(team));
}
