/*
 * The user who ran dbmbpf through sudo. A launched command runs as that user, who also owns the files
 * written.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

typedef struct invoker {
    bool through_sudo; /* if false, the rest is unset, and the functions below change nothing */
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    int group_count;
    /* Both are NULL for a user ID without an account: */
    char *name;
    char *home;
} Invoker;

struct invoker *invoker_find(GError **error);
void invoker_free(struct invoker *invoker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Invoker, invoker_free)

/* Makes the user the owner of the file. Sets errno on failure. */
bool invoker_give(const struct invoker *invoker, int fd);
/* Makes this process the user's, irreversibly. It is safe between fork and exec. Sets errno on failure. */
bool invoker_become(const struct invoker *invoker);

/* Sets USER, LOGNAME and HOME to the user's. Takes and returns an environment as g_environ_setenv() does. */
char **invoker_environment(const struct invoker *invoker, char **environment);
