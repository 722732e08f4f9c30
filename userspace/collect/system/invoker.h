/* The user who ran sudo. The launched command runs as that user, who also owns the files written. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

typedef struct invoker {
    bool through_sudo; /* if not, the rest is unset and nothing changes hands */
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    int group_count;
    char *name; /* NULL, like the next, for a user without an account */
    char *home;
} Invoker;

struct invoker *invoker_find(GError **error);
void invoker_free(struct invoker *invoker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Invoker, invoker_free)

/* These two set errno. */
bool invoker_give(const struct invoker *invoker, int fd);
/* Safe between fork and exec. */
bool invoker_become(const struct invoker *invoker);

/* Takes and returns an environment as g_environ_setenv() does. */
char **invoker_environment(const struct invoker *invoker, char **environment);
