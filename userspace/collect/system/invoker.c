#include "collect/system/invoker.h"

#include "base/number.h"

#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <unistd.h>

static bool read_id(const char *variable, id_t *id, GError **error)
{
    uint64_t value = 0;

    if (!g_getenv(variable))
        return true;
    if (!number_parse_unsigned(variable, g_getenv(variable), 0, UINT32_MAX - 1, &value, error))
        return false;
    *id = (id_t)value;
    return true;
}

struct invoker *invoker_find(GError **error)
{
    g_autoptr(Invoker) invoker = g_new0(struct invoker, 1);

    if (geteuid() == 0 && !read_id("SUDO_UID", &invoker->uid, error))
        return NULL;
    if (invoker->uid == 0)
        return g_steal_pointer(&invoker);

    const struct passwd *account = getpwuid(invoker->uid);
    invoker->through_sudo = true;
    invoker->gid = account ? account->pw_gid : invoker->uid;
    if (!read_id("SUDO_GID", &invoker->gid, error))
        return NULL;
    if (account) {
        invoker->name = g_strdup(account->pw_name);
        invoker->home = g_strdup(account->pw_dir);
        invoker->group_count = NGROUPS_MAX;
        invoker->groups = g_new(gid_t, NGROUPS_MAX);
        if (getgrouplist(invoker->name, invoker->gid, invoker->groups, &invoker->group_count) < 0)
            invoker->group_count = NGROUPS_MAX;
    }
    return g_steal_pointer(&invoker);
}

void invoker_free(struct invoker *invoker)
{
    g_free(invoker->groups);
    g_free(invoker->name);
    g_free(invoker->home);
    g_free(invoker);
}

bool invoker_give(const struct invoker *invoker, int fd)
{
    return !invoker->through_sudo || fchown(fd, invoker->uid, invoker->gid) == 0;
}

bool invoker_become(const struct invoker *invoker)
{
    return !invoker->through_sudo || (setgroups((size_t)invoker->group_count, invoker->groups) == 0 &&
                                      setgid(invoker->gid) == 0 && setuid(invoker->uid) == 0);
}

char **invoker_environment(const struct invoker *invoker, char **environment)
{
    if (!invoker->name)
        return environment;
    environment = g_environ_setenv(environment, "USER", invoker->name, TRUE);
    environment = g_environ_setenv(environment, "LOGNAME", invoker->name, TRUE);
    return g_environ_setenv(environment, "HOME", invoker->home, TRUE);
}
