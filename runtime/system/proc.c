#include "system/proc.h"

#include "system/system_call.h"
#include "system/utility.h"

#include <fcntl.h>

/* In /proc/PID/stat, counted from the parenthesis that ends the command's name. */
#define START_TIME_FIELD 20

uint64_t proc_number(const char *path, const char *key)
{
    long file = SYSTEM_CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    const char *wanted = key;
    bool has_digits = false;
    bool is_done = false;
    uint64_t number = 0;
    char text[256];

    if (file < 0)
        return 0;
    for (long size; !is_done && (size = SYSTEM_CALL(read, file, text, sizeof text)) > 0;) {
        for (const volatile char *next = text; !is_done && next < text + size; next++) {
            char character = *next; /* NOLINT(clang-analyzer-core.uninitialized.Assign): read() set it */

            if (*wanted) {
                wanted = character == *wanted ? wanted + 1 : key;
            } else if (character >= '0' && character <= '9') {
                number = number * 10 + (uint64_t)(character - '0');
                has_digits = true;
            } else {
                is_done = has_digits || (character != ' ' && character != '\t');
            }
        }
    }
    SYSTEM_CALL(close, file);
    return number;
}

uint64_t proc_filter_count(void)
{
    return proc_number("/proc/thread-self/status", "Seccomp_filters:");
}

uint64_t proc_thread_start_time(long folder, const char *name)
{
    char path[sizeof "4294967295/stat"], text[512];
    size_t length = 0;

    for (; name[length] && length < sizeof path - sizeof "/stat"; length++)
        path[length] = name[length];
    for (size_t i = 0; i < sizeof "/stat"; i++)
        path[length + i] = "/stat"[i];
    long file = SYSTEM_CALL(openat, folder, path, O_RDONLY | O_CLOEXEC);

    if (file < 0)
        return UINT64_MAX;
    long size = SYSTEM_CALL(read, file, text, sizeof text - 1);

    SYSTEM_CALL(close, file);
    text[size > 0 ? size : 0] = '\0';
    const char *found = NULL;
    int field = 0;

    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Branch): read() set it */
    for (const char *next = text; *next; next++) {
        field = *next == ')' ? 0 : field + (*next == ' ');
        found = field == START_TIME_FIELD && *next == ' ' ? next + 1 : found;
    }
    return found ? text_to_number(found) : UINT64_MAX;
}
