#include "collect/modules/debug_search.h"

#include "collect/modules/module_jobs.h"
#include "collect/workers/remote_fs.h"

#include <fcntl.h>

int debug_search_open_root(const struct proc *user)
{
    return user && !proc_is_gone(user) ? proc_open_file(user, "root", O_PATH) : -1;
}

/* The name of a file in a chroot starts with that of the root. */
const char *debug_search_inner_name(int root, const char *name)
{
    g_autofree char *root_name = descriptor_name(root);
    g_autofree char *prefix = g_strconcat(root_name, "/", NULL);

    return root >= 0 && g_str_has_prefix(name, prefix) ? name + strlen(root_name) : name;
}

static int follow(struct debug_link link, int root, const char *inner_name)
{
    g_auto(Descriptor) our_root = open("/", O_PATH | O_CLOEXEC);
    int debug = debug_file_find(&link, root >= 0 ? root : our_root, inner_name, remote_fs_open_debug,
                                module_job_read_debug_link);

    /* The link comes from the process's file, so outside the process's root it must not choose the folder. */
    link.is_path = false;
    return debug >= 0 || root < 0
               ? debug
               : debug_file_find(&link, our_root, "/", remote_fs_open_debug, module_job_read_debug_link);
}

int debug_search(int fd, int root, const char *inner_name)
{
    return follow(module_job_read_debug_link(fd), root, inner_name);
}

int debug_search_shared(int fd, int root, const char *inner_name)
{
    return follow(module_job_read_shared_link(fd), root, inner_name);
}
