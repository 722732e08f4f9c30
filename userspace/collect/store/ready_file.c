#include "collect/store/ready_file.h"

#include "collect/system/descriptor.h"
#include "collect/system/file_rights.h"
#include "collect/system/temporary_file.h"

#include <fcntl.h>

bool ready_file_prepare(const char *path, GError **error)
{
    g_autoptr(SudoUser) owner = sudo_user_find(NULL);
    G_GNUC_UNUSED g_auto(FileRights) rights =
        file_rights_take(owner && temporary_file_needs_user(path, owner) ? owner : NULL);
    struct stat status;
    bool exists = lstat(path, &status) == 0;

    if (exists && (!S_ISREG(status.st_mode) || status.st_size > 0))
        return fail(error, DBMBPF_ERROR_FOREIGN,
                    "%s exists and is not an empty file; remove it, or give --ready-file another path", path);
    int number = exists && unlink(path) != 0 ? errno : temporary_file_try(path, NULL, 0);
    return number == 0 ||
           fail(error, DBMBPF_ERROR_SYSTEM, "cannot create %s: %s; give --ready-file another path", path,
                g_strerror(number));
}

bool ready_file_create(const char *path, const struct sudo_user *owner, GError **error)
{
    G_GNUC_UNUSED g_auto(FileRights) rights =
        file_rights_take(temporary_file_needs_user(path, owner) ? owner : NULL);
    g_auto(Descriptor) file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

    return (file >= 0 && sudo_user_give(owner, file)) || fail_errno(error, errno, "cannot create %s", path);
}
