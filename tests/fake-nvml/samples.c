/* The driver's buffer of recent utilization samples. */
#include "fake.h"

#include <stdlib.h>
#include <time.h>

nvmlReturn_t nvmlDeviceGetSamples(nvmlDevice_t device, nvmlSamplingType_t type, unsigned long long since,
                                  nvmlValueType_t *value_type, unsigned *count, nvmlSample_t *samples) {
    ENTER(device);
    const char *text = lookup(device, "samples.%d", type);
    if (!text)
        return NVML_ERROR_NOT_SUPPORTED;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    unsigned filled = 0;
    for (char *rest = (char *)text; *rest;) {
        long long age = strtoll(rest, &rest, 10);
        if (*rest++ != ':')
            return NVML_ERROR_UNKNOWN;
        nvmlSample_t sample = {now.tv_sec * 1000000ULL + now.tv_nsec / 1000 - age * 1000, {0}};
        sample.sampleValue.uiVal = strtoul(rest, &rest, 10);
        if (sample.timeStamp <= since)
            continue;
        if (samples && filled < *count)
            samples[filled] = sample;
        filled++;
    }
    unsigned room = *count;
    *value_type = NVML_VALUE_TYPE_UNSIGNED_INT;
    *count = filled;
    if (filled == 0)
        return NVML_ERROR_NOT_FOUND;
    return samples && filled > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}
