#include "collect/system/file_rights.h"

#include <errno.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* libc's setgroups() would change every thread. */
static void set_thread_groups(int count, const gid_t *groups)
{
    syscall(SYS_setgroups, count, groups);
}

FileRights file_rights_take(const struct sudo_user *user)
{
    /* setfsuid() returns the ID from before, which is not root's if the rights are taken already. */
    if (!user || !user->through_sudo || setfsuid(user->uid) != 0)
        return (FileRights){0};
    int count = MAX(getgroups(0, NULL), 0);
    FileRights rights = {.are_taken = true, .gid = (gid_t)setfsgid(user->gid), .groups = g_new(gid_t, count)};

    rights.group_count = getgroups(count, rights.groups);
    set_thread_groups(user->group_count, user->groups);
    return rights;
}

void file_rights_clear(FileRights *rights)
{
    int saved = errno;

    if (!rights->are_taken)
        return;
    setfsuid(0);
    setfsgid(rights->gid);
    set_thread_groups(rights->group_count, rights->groups);
    g_free(rights->groups);
    errno = saved;
}
