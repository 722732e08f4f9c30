#include "collect/system/temporary_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int temporary_file_create(const char *path, char **name)
{
    *name = g_strconcat(path, ".XXXXXX", NULL);
    return mkostemp(*name, O_CLOEXEC);
}

int temporary_file_try(const char *path, const struct sudo_user *owner, off_t size)
{
    g_autofree char *name = NULL;
    int file = temporary_file_create(path, &name);

    if (file < 0)
        return errno;
    int number = owner && !sudo_user_give(owner, file) ? errno : 0;

    if (!number && size)
        number = posix_fallocate(file, 0, size);
    close(file);
    unlink(name);
    return number;
}

bool temporary_file_needs_user(const char *path, const struct sudo_user *user)
{
    int number = user->through_sudo ? temporary_file_try(path, user, 0) : 0;

    return number == EACCES || number == EPERM;
}
