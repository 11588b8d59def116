// The system calls behind the C library's standard streams. Defined here, they send `printf` and `assert` to the
// agent's log, and leave the module with no import but the WIT's.

#include "gpulse.h"

#include <stdlib.h>
#include <wasi/api.h>

#define SYSTEM_CALL(name) __imported_wasi_snapshot_preview1_##name

typedef struct {
    char text[1000];
    size_t length;
} unfinished_line;

int32_t SYSTEM_CALL(fd_write)(int32_t fd, const __wasi_ciovec_t *pieces, size_t count, size_t *written) {
    static unfinished_line lines[2];
    if (fd != 1 && fd != 2) return __WASI_ERRNO_BADF;
    unfinished_line *line = &lines[fd - 1];
    *written = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < pieces[i].buf_len; j++, ++*written) {
            char byte = (char)pieces[i].buf[j];
            // A long line is broken between two characters.
            bool is_full = line->length >= sizeof line->text - ((byte & 0xc0) == 0x80 ? 0 : 4);
            if (byte == '\n' || is_full) {
                gp_log(fd == 1 ? GP_INFO : GP_ERROR, "%.*s", (int)line->length, line->text);
                line->length = 0;
            }
            if (byte != '\n') line->text[line->length++] = byte;
        }
    }
    return __WASI_ERRNO_SUCCESS;
}

// As a terminal, standard output is written line by line.
int32_t SYSTEM_CALL(fd_fdstat_get)(int32_t fd, __wasi_fdstat_t *status) {
    *status = (__wasi_fdstat_t){.fs_filetype = __WASI_FILETYPE_CHARACTER_DEVICE};
    return fd == 1 || fd == 2 ? __WASI_ERRNO_SUCCESS : __WASI_ERRNO_BADF;
}

int32_t SYSTEM_CALL(fd_seek)(int32_t fd, int64_t offset, int32_t whence, uint64_t *position) {
    (void)fd, (void)offset, (void)whence, (void)position;
    return __WASI_ERRNO_SPIPE;
}

int32_t SYSTEM_CALL(fd_close)(int32_t fd) {
    (void)fd;
    return __WASI_ERRNO_BADF;
}

// The parts of Zig's C library that are written in Zig name their imports in another way.
int32_t gp_zig_fd_close(int32_t fd) __asm__("fd_close|wasi_snapshot_preview1");
int32_t gp_zig_fd_close(int32_t fd) { return SYSTEM_CALL(fd_close)(fd); }

_Noreturn void SYSTEM_CALL(proc_exit)(int32_t status) {
    gp_log(GP_ERROR, "exit(%d)", (int)status);
    abort();
}
