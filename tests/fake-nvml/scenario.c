/* The scenario file: sorted keys with values, read again whenever the file changes. */
#include "fake.h"

#include <pthread.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <time.h>

struct entry {
    char *key, *value;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *entries;
static size_t entry_count;
static char *contents;
static struct stat loaded;
static _Atomic bool frozen, has_faults;

const char *scenario_path(void) {
    const char *path = getenv("FAKE_NVML_SCENARIO");
    if (!path) {
        fputs("fake NVML: FAKE_NVML_SCENARIO must name a scenario file\n", stderr);
        abort();
    }
    return path;
}

static int by_key(const void *left, const void *right) {
    return strcmp(((const struct entry *)left)->key, ((const struct entry *)right)->key);
}

static void load(FILE *file) {
    fstat(fileno(file), &loaded);
    contents = realloc(contents, loaded.st_size + 1);
    contents[fread(contents, 1, loaded.st_size, file)] = '\0';
    entries = realloc(entries, (loaded.st_size / 2 + 1) * sizeof *entries);
    entry_count = 0;
    has_faults = strstr(contents, "fault.");
    frozen = strstr(contents, "\nfrozen ");
    char *rest = contents;
    for (char *line; (line = strsep(&rest, "\n"));) {
        char *key = strsep(&line, " ");
        if (*key && *key != '#')
            entries[entry_count++] = (struct entry){key, line ? line + strspn(line, " ") : ""};
    }
    qsort(entries, entry_count, sizeof *entries, by_key);
}

void scenario_refresh(void) {
    struct stat now;
    if (frozen || stat(scenario_path(), &now) != 0)
        return;
    pthread_mutex_lock(&lock);
    bool same = now.st_ino == loaded.st_ino && now.st_size == loaded.st_size &&
                now.st_mtim.tv_sec == loaded.st_mtim.tv_sec && now.st_mtim.tv_nsec == loaded.st_mtim.tv_nsec;
    FILE *file = same ? NULL : fopen(scenario_path(), "re");
    if (file) {
        load(file);
        fclose(file);
    }
    pthread_mutex_unlock(&lock);
}

bool scenario_has_faults(void) {
    return has_faults;
}

const char *lookup(nvmlDevice_t scope, const char *key, ...) {
    static __thread char value[4096];
    char name[160];
    int prefix = scope == SYSTEM ? 0 : sprintf(name, "gpu%u.", gpu_of(scope));
    if (slot_of(scope) >= 0)
        prefix += sprintf(name + prefix, "mig%d.", slot_of(scope));
    va_list arguments;
    va_start(arguments, key);
    vsnprintf(name + prefix, sizeof name - prefix, key, arguments);
    va_end(arguments);

    pthread_mutex_lock(&lock);
    struct entry *found = bsearch(&(struct entry){name, NULL}, entries, entry_count, sizeof *entries, by_key);
    if (found)
        snprintf(value, sizeof value, "%s", found->value);
    pthread_mutex_unlock(&lock);
    return found ? value : NULL;
}

double wall_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static nvmlReturn_t status_of(const char *value) {
    int code;
    if (!value)
        return NVML_ERROR_NOT_SUPPORTED;
    return sscanf(value, "error %d", &code) == 1 ? (nvmlReturn_t)code : NVML_SUCCESS;
}

nvmlReturn_t parse_number(const char *value, unsigned long long *number) {
    TRY(status_of(value));
    char *rest;
    double rate;
    *number = strtoull(value, &rest, 0);
    if (strncmp(rest, " MiB", 4) == 0)
        *number <<= 20;
    else if (sscanf(rest, " +%lf/s", &rate) == 1)
        *number += (unsigned long long)(rate * (wall_seconds() - number_or(lookup(SYSTEM, "epoch"), 0)));
    return NVML_SUCCESS;
}

unsigned long long number_or(const char *value, unsigned long long otherwise) {
    unsigned long long number;
    return parse_number(value, &number) == NVML_SUCCESS ? number : otherwise;
}

nvmlReturn_t copy_text(const char *value, char *text, unsigned length) {
    TRY(status_of(value));
    for (unsigned at = 0; at < length; at++) {
        unsigned char byte = *value;
        value += sscanf(value, "\\x%2hhx", &byte) == 1 ? 4 : 1;
        if (!(text[at] = byte))
            return NVML_SUCCESS;
    }
    return NVML_ERROR_INSUFFICIENT_SIZE;
}
