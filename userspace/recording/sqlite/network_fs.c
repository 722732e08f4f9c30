#include "recording/sqlite/network_fs.h"

#include <glib.h>
#include <linux/magic.h>
#include <sys/statfs.h>

/* The types of file system that <linux/magic.h> lacks. */
#define BEEGFS_MAGIC 0x19830326
#define GPFS_MAGIC 0x47504653
#define LUSTRE_MAGIC 0x0bd00bd0
#define ORANGEFS_MAGIC 0x20030528
#define PANFS_MAGIC 0xaad7aaea
#define VBOXSF_MAGIC 0x786f4256

bool network_fs_holds(const char *path)
{
    static const unsigned types[] = {
        NFS_SUPER_MAGIC,  CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC, FUSE_SUPER_MAGIC, V9FS_MAGIC,
        CEPH_SUPER_MAGIC, AFS_FS_MAGIC,     AFS_SUPER_MAGIC,  BEEGFS_MAGIC,     GPFS_MAGIC,
        LUSTRE_MAGIC,     ORANGEFS_MAGIC,   PANFS_MAGIC,      VBOXSF_MAGIC,
    };
    struct statfs system = {0};

    statfs(path, &system);
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        if ((unsigned)system.f_type == types[i])
            return true;
    }
    return false;
}

int network_fs_open(const char *path, sqlite3 **database, int flags)
{
    bool is_remote = network_fs_holds(path);
    int result = sqlite3_open_v2(path, database, flags, is_remote ? "unix-none" : NULL);

    /* In this mode the log's index is in private memory. */
    if (result == SQLITE_OK && is_remote)
        return sqlite3_exec(*database, "PRAGMA main.locking_mode = EXCLUSIVE", NULL, NULL, NULL);
    return result;
}
