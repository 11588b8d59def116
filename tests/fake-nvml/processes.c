/* Process lists and their utilization. */
#include "fake.h"

struct process {
    unsigned pid, gpu_instance, compute_instance, sm, encoder, decoder;
    unsigned long long memory;
    char kinds[8];
};

/* What some R535 drivers write through the unchanged _v3 symbols. */
struct wide_process_info {
    nvmlProcessInfo_v2_t info;
    unsigned long long protected_memory;
};

/* Reads the next process that `device` shows into `process`. A MIG device shows only its own. */
static bool next_process(nvmlDevice_t device, unsigned *cursor, struct process *process) {
    for (const char *line; (line = lookup(parent_of(device), "process%u", (*cursor)++));) {
        *process = (struct process){.gpu_instance = -1, .compute_instance = -1};
        sscanf(line, "%u %7s %llu %u %u %u %u %u", &process->pid, process->kinds, &process->memory, &process->sm,
               &process->encoder, &process->decoder, &process->gpu_instance, &process->compute_instance);
        if (slot_of(device) < 0 || (process->gpu_instance == number_or(lookup(device, "gpu_instance"), -1) &&
                                    process->compute_instance == number_or(lookup(device, "compute_instance"), -1)))
            return true;
    }
    return false;
}

/* With `processes.growth N`, N processes start between the call that asks for the size and the next. */
static nvmlReturn_t report_size(nvmlDevice_t device, unsigned *count, unsigned total) {
    unsigned capacity = *count, growth = number_or(lookup(parent_of(device), "processes.growth"), 0);
    *count = total > growth && capacity < total - growth ? total - growth : total;
    return capacity < total ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

static nvmlReturn_t list(nvmlDevice_t device, char kind, unsigned *count, void *buffer, size_t stride) {
    if (slot_of(device) < 0 && lookup(device, "processes.private"))
        return NVML_ERROR_NO_PERMISSION;
    struct process process;
    unsigned total = 0;
    for (unsigned cursor = 0; next_process(device, &cursor, &process);) {
        if (!strchr(process.kinds, kind))
            continue;
        struct wide_process_info entry = {
            {process.pid, process.memory, process.gpu_instance, process.compute_instance}, 0};
        if (buffer && total < *count)
            memcpy((char *)buffer + total * stride, &entry, stride);
        total++;
    }
    return report_size(device, count, total);
}

#define LISTS(function, kind)                                                                           \
    nvmlReturn_t function(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_v1_t *infos) {           \
        ENTER(device);                                                                                  \
        return list(device, kind, count, infos, sizeof *infos);                                         \
    }                                                                                                   \
    nvmlReturn_t function##_v2(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_v2_t *infos) {      \
        ENTER(device);                                                                                  \
        return list(device, kind, count, infos, sizeof *infos);                                         \
    }                                                                                                   \
    nvmlReturn_t function##_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {         \
        ENTER(device);                                                                                  \
        bool wide = lookup(SYSTEM, "processes.wide");                                                   \
        return list(device, kind, count, infos, wide ? sizeof(struct wide_process_info) : sizeof *infos); \
    }

LISTS(nvmlDeviceGetComputeRunningProcesses, 'C')
LISTS(nvmlDeviceGetGraphicsRunningProcesses, 'G')
LISTS(nvmlDeviceGetMPSComputeRunningProcesses, 'M')

/* Like NVML, it leaves out the processes that did nothing, and says NOT_FOUND when that is all of them. */
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples,
                                             unsigned *count, unsigned long long since) {
    ENTER(device);
    if (slot_of(device) >= 0 || !lookup(device, "utilization"))
        return NVML_ERROR_NOT_SUPPORTED;
    unsigned long long now = wall_seconds() * 1e6;
    struct process process;
    unsigned total = 0;
    for (unsigned cursor = 0; since < now && next_process(device, &cursor, &process);) {
        if (!process.sm && !process.encoder && !process.decoder)
            continue;
        if (samples && total < *count)
            samples[total] =
                (nvmlProcessUtilizationSample_t){process.pid, now, process.sm, 0, process.encoder, process.decoder};
        total++;
    }
    return total ? report_size(device, count, total) : NVML_ERROR_NOT_FOUND;
}
