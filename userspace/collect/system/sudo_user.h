/*
 * The user who ran dbmbpf through sudo. A launched command runs as that user, who also owns the files
 * written.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

typedef struct sudo_user {
    bool through_sudo; /* if false, the rest is unset, and the functions below change nothing */
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    int group_count;
    /* Both are NULL for a user ID without an account: */
    char *name;
    char *home;
} SudoUser;

struct sudo_user *sudo_user_find(GError **error);
void sudo_user_free(struct sudo_user *sudo_user);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SudoUser, sudo_user_free)

/* Makes the user the owner of the file. Sets errno on failure. */
bool sudo_user_give(const struct sudo_user *sudo_user, int fd);
/* Makes this process the user's, irreversibly. It is safe between fork and exec. Sets errno on failure. */
bool sudo_user_become(const struct sudo_user *sudo_user);

/* Sets USER, LOGNAME and HOME to the user's. Takes and returns an environment as g_environ_setenv() does. */
char **sudo_user_environment(const struct sudo_user *sudo_user, char **environment);
