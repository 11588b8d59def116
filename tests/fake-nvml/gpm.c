/* GPU performance monitoring: metrics between two samples. */
#include "fake.h"

struct nvmlGpmSample_st {
    nvmlDevice_t device;
    double time;
};

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support) {
    ENTER(device);
    if (support->version != NVML_GPM_SUPPORT_VERSION)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    support->isSupportedDevice = number_or(lookup(device, "gpm"), 0);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) {
    ENTER(SYSTEM);
    *sample = calloc(1, sizeof **sample);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
    ENTER(SYSTEM);
    free(sample);
    return NVML_SUCCESS;
}

static nvmlReturn_t take(nvmlDevice_t device, nvmlGpmSample_t sample) {
    if (!number_or(lookup(parent_of(device), "gpm"), 0))
        return NVML_ERROR_NOT_SUPPORTED;
    *sample = (struct nvmlGpmSample_st){device, wall_seconds()};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) {
    ENTER(device);
    return take(device, sample);
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned gpu_instance, nvmlGpmSample_t sample) {
    ENTER(device);
    for (unsigned slot = 0; slot < number_or(lookup(device, "mig.slots"), 0); slot++) {
        nvmlDevice_t instance = handle(gpu_of(device), slot);
        if (number_or(lookup(instance, "gpu_instance"), -1) == gpu_instance)
            return take(instance, sample);
    }
    return NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
    nvmlGpmSample_t first = request->sample1, second = request->sample2;
    ENTER(second ? second->device : SYSTEM);
    if (request->version != NVML_GPM_METRICS_GET_VERSION)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    if (!first || !second || !first->device || first->device != second->device || second->time - first->time < 0.1)
        return NVML_ERROR_INVALID_ARGUMENT;
    /* A driver may clear the whole array, which is longer in each release while the version stays 1. */
    memset(request->metrics + request->numMetrics, 0,
           (NVML_GPM_METRIC_MAX - request->numMetrics) * sizeof *request->metrics);
    for (unsigned at = 0; at < request->numMetrics; at++) {
        nvmlGpmMetric_t *metric = &request->metrics[at];
        const char *value = lookup(second->device, "gpm.%u", metric->metricId);
        metric->nvmlReturn = value ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
        metric->value = value ? strtod(value, NULL) : 0;
    }
    return NVML_SUCCESS;
}
