// Plugins that rename, relabel or drop series and events on their way out.
#ifndef GPULSE_MAP_H
#define GPULSE_MAP_H

#include "gpulse.h"

// One series or one event.
typedef struct gp_item gp_item;

// The plugin defines this. A series is mapped once, so the answer should depend on nothing but it and the settings.
void plugin_rewrite(gp_item *item);

// For `plugin_start`: limits the mapper to names that match one of these texts, in which `*` stands for any text.
void gp_select(gp_values patterns);

// `mapping.item` in the WIT explains each of these.
const char *gp_item_kind(gp_item *item);
const char *gp_item_plugin(gp_item *item);
const char *gp_item_name(gp_item *item);
const char *gp_item_unit(gp_item *item);
const char *gp_item_message(gp_item *item);
gp_pairs gp_item_attributes(gp_item *item);

void gp_item_set_name(gp_item *item, const char *name);
void gp_item_set_message(gp_item *item, const char *message);
// An absent value changes nothing.
void gp_item_set(gp_item *item, const char *key, gp_value value);
void gp_item_remove(gp_item *item, const char *key);
void gp_item_discard(gp_item *item);

#endif
