#include "collect/system/sudo_user.h"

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

struct sudo_user *sudo_user_find(GError **error)
{
    g_autoptr(SudoUser) sudo_user = g_new0(struct sudo_user, 1);

    if (geteuid() == 0 && !read_id("SUDO_UID", &sudo_user->uid, error))
        return NULL;
    if (sudo_user->uid == 0)
        return g_steal_pointer(&sudo_user);

    const struct passwd *account = getpwuid(sudo_user->uid);
    sudo_user->through_sudo = true;
    sudo_user->gid = account ? account->pw_gid : sudo_user->uid;
    if (!read_id("SUDO_GID", &sudo_user->gid, error))
        return NULL;
    if (account) {
        sudo_user->name = g_strdup(account->pw_name);
        sudo_user->home = g_strdup(account->pw_dir);
        sudo_user->group_count = NGROUPS_MAX;
        sudo_user->groups = g_new(gid_t, NGROUPS_MAX);
        if (getgrouplist(sudo_user->name, sudo_user->gid, sudo_user->groups, &sudo_user->group_count) < 0)
            sudo_user->group_count = NGROUPS_MAX;
    }
    return g_steal_pointer(&sudo_user);
}

void sudo_user_free(struct sudo_user *sudo_user)
{
    g_free(sudo_user->groups);
    g_free(sudo_user->name);
    g_free(sudo_user->home);
    g_free(sudo_user);
}

bool sudo_user_give(const struct sudo_user *sudo_user, int fd)
{
    return !sudo_user->through_sudo || fchown(fd, sudo_user->uid, sudo_user->gid) == 0;
}

bool sudo_user_become(const struct sudo_user *sudo_user)
{
    return !sudo_user->through_sudo || (setgroups((size_t)sudo_user->group_count, sudo_user->groups) == 0 &&
                                        setgid(sudo_user->gid) == 0 && setuid(sudo_user->uid) == 0);
}

char **sudo_user_environment(const struct sudo_user *sudo_user, char **environment)
{
    if (!sudo_user->name)
        return environment;
    environment = g_environ_setenv(environment, "USER", sudo_user->name, TRUE);
    environment = g_environ_setenv(environment, "LOGNAME", sudo_user->name, TRUE);
    return g_environ_setenv(environment, "HOME", sudo_user->home, TRUE);
}
