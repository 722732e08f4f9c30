/* Lets one thread of root's use files as the user of sudo, for as long as a scope lasts. */
#pragma once

#include "collect/system/invoker.h"

typedef struct file_rights {
    bool are_taken;
    gid_t gid; /* the thread's own, like the next */
    gid_t *groups;
    int group_count;
} FileRights;

/* Does nothing for NULL, without sudo, or if the thread has them already. Clearing keeps errno. */
FileRights file_rights_take(const struct invoker *user);
void file_rights_clear(FileRights *rights);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FileRights, file_rights_clear)
