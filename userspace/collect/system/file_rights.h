/*
 * Lets one thread of a root process access files as the user behind sudo, until the end of a scope. The other
 * threads keep root's rights.
 */
#pragma once

#include "collect/system/sudo_user.h"

typedef struct file_rights {
    bool are_taken;
    /* The thread's own groups, to be restored: */
    gid_t gid;
    gid_t *groups;
    int group_count;
} FileRights;

/*
 * Does nothing if `user` is NULL, if sudo was not used, or if the thread has taken the rights already.
 * Clearing the result gives them back, and keeps errno.
 */
FileRights file_rights_take(const struct sudo_user *user);
void file_rights_clear(FileRights *rights);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FileRights, file_rights_clear)
