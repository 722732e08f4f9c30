#include "modules/module_file.h"

#include "system/system_call.h"

#include <fcntl.h>
#include <limits.h>

/* Returns the end of the digits. There are no leading zeros. */
static char *put_hexadecimal(char *text, uint64_t number)
{
    for (int shift = (63 - __builtin_clzl(number | 1)) & -4; shift >= 0; shift -= 4)
        *text++ = "0123456789abcdef"[number >> shift & 15];
    return text;
}

/* It takes privileges to open a link in map_files, but none to read it and open the path. The function is not
 * inlined, so that only this rare case needs its large frame. */
__attribute__((noinline)) static long open_mapped_file(uintptr_t start, uintptr_t end)
{
    char link[sizeof "/proc/self/map_files/0123456789abcdef-0123456789abcdef"], path[PATH_MAX];
    char *at = link;

    for (const char *folder = "/proc/self/map_files/"; *folder; folder++)
        *at++ = *folder;
    at = put_hexadecimal(at, start);
    *at++ = '-';
    *put_hexadecimal(at, end) = '\0';
    long length = SYSTEM_CALL(readlinkat, AT_FDCWD, link, path, sizeof path - 1);

    if (length < 0)
        return length;
    path[length] = '\0';
    return SYSTEM_CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

long module_file_open(const struct runtime_module *module)
{
    return module->path ? SYSTEM_CALL(openat, AT_FDCWD, module->path, O_RDONLY | O_CLOEXEC)
                        : open_mapped_file(module->code_start, module->code_end);
}
