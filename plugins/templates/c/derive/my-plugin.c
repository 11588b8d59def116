#include "gpulse_derive.h"

static double threshold;
static gp_table *gpus;
static gp_column *uuid, *utilization, *power, *limit;
static gp_instrument busy, headroom;

void plugin_describe(void) {
    gp_about("0.1.0", "How long each GPU is busy, and how much power it has to spare.");
    gp_declare_setting("threshold", "float", "A GPU is busy from this many percent of utilization.",
                       GP_VALUES(gp_float(50)), GP_NO_PAIRS);
}

void plugin_start(void) {
    threshold = gp_setting("threshold").number / 100;
    gpus = gp_open("gpu");
    uuid = gp_open_column(gpus, "uuid", GP_NO_PAIRS);
    utilization = gp_open_column(gpus, "utilization", GP_NO_PAIRS);
    power = gp_open_column(gpus, "power", GP_NO_PAIRS);
    limit = gp_open_column(gpus, "power.limit", GP_NO_PAIRS);
    busy = gp_declare("my_plugin.busy.time", "counter",
                      GP_PAIRS({"unit", gp_text("s")}, {"description", gp_text("Time spent busy")}));
    headroom = gp_declare("my_plugin.power.headroom", "gauge",
                          GP_PAIRS({"unit", gp_text("W")}, {"description", gp_text("Power left below the limit")}));
}

void plugin_tick(const gp_tick *tick) {
    for (size_t i = 0; i < gp_row_count(gpus); i++) {
        gp_row gpu = gp_row_at(gpus, i);
        gp_attributes labels = gp_attributes_of(gpu, GP_PAIRS({"gpu.uuid", gp_text(gp_get_text(gpu, uuid))}));
        double load = gp_get_number(gpu, utilization);
        if (!isnan(load)) gp_record(busy, labels, load >= threshold ? tick->observed : 0);
        // A missing reading is NaN, and NaN is not recorded.
        gp_record(headroom, labels, gp_get_number(gpu, limit) - gp_get_number(gpu, power));
    }
}
