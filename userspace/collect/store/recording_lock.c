#include "collect/store/recording_lock.h"

#include "collect/system/descriptor.h"

#include <fcntl.h>
#include <stdlib.h>

/*
 * On SMB a lock also blocks reads and writes of its range. So this locks one byte that never holds data: it
 * is in the page that SQLite reserves for locks, past the bytes that SQLite locks itself.
 */
static const struct flock in_use = {.l_type = F_WRLCK, .l_start = 0x40000200, .l_len = 1};

bool recording_lock_take(int file)
{
    return fcntl(file, F_OFD_SETLK, &in_use) == 0 || errno != EAGAIN;
}

bool recording_lock_claim(const char *path, int *file)
{
    g_autofree char *real = realpath(path, NULL);

    *file = real ? open(real, O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
    return *file < 0 || recording_lock_take(*file);
}

bool recording_lock_is_held(const char *path)
{
    g_auto(Descriptor) file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct flock lock = in_use;

    return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
