"""The kernel's own NFS and SMB servers, on the loopback of a guest of vm/run."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

from harness.commands import run

FOREVER = 2**31 - 1
# From the kernel's nfsd/export.h.
INSECURE_PORT, ROOT_SQUASH, ASYNC, NO_SUBTREE_CHECK, FSID = 0x2, 0x4, 0x10, 0x400, 0x2000
SQUASHED = 60000

# Without oplocks every lock goes to the server.
SMB_SETTINGS = """
[global]
    map to guest = bad user
    guest account = root
[share]
    path = {folder}
    guest ok = yes
    read only = no
    oplocks = no
"""


def make_export(name):
    assert os.environ.get("DBMBPF_IN_VM") == "1"
    run("ip", "link", "set", "lo", "up")
    folder = Path("/run", name)
    folder.mkdir()
    run("mount", "-t", "tmpfs", "-o", "mode=777", name, folder)
    return folder


def start_nfs():
    """Fills the kernel's caches of exports itself, which is all that mountd would do for version 4."""
    folder = make_export("nfs-export")
    run("modprobe", "--all", "nfsd", "nfsv4")
    run("mount", "-t", "nfsd", "nfsd", "/proc/fs/nfsd")
    Path("/run/nfs-clients").mkdir()
    for name, value in [
        ("nfsv4recoverydir", "/run/nfs-clients"),
        ("versions", "-3 +4"),
        ("portlist", "tcp 2049"),
        ("threads", "2"),
        ("v4_end_grace", "Y"),
    ]:
        Path("/proc/fs/nfsd", name).write_text(f"{value}\n")
    flags = INSECURE_PORT | ROOT_SQUASH | ASYNC | NO_SUBTREE_CHECK | FSID
    for cache, entry in [
        ("auth.unix.ip", f"nfsd 127.0.0.1 {FOREVER} guest"),
        ("nfsd.export", f"guest {folder} {FOREVER} {flags} {SQUASHED} {SQUASHED} 0"),
        ("nfsd.fh", f"guest 1 \\x00000000 {FOREVER} {folder}"),
    ]:
        Path("/proc/net/rpc", cache, "channel").write_text(f"{entry}\n")


def start_smb():
    folder, tools = make_export("smb-export"), Path(os.environ["DBMBPF_KSMBD"])
    run("modprobe", "--all", "ksmbd", "cifs")
    settings, users = Path("/run/ksmbd.conf"), Path("/run/ksmbd.users")
    settings.write_text(SMB_SETTINGS.format(folder=folder))
    users.touch()
    libraries = f"{tools}/lib/x86_64-linux-gnu:{tools}/usr/lib/x86_64-linux-gnu"
    server = subprocess.Popen(
        [tools / "usr/sbin/ksmbd.mountd", "--nodetach=1", "-c", settings, "-u", users],
        env=os.environ | {"LD_LIBRARY_PATH": libraries},
        start_new_session=True,
    )
    while not run("ss", "-Hltn", "sport = :445").stdout:
        assert server.poll() is None
        time.sleep(0.05)
    return server


MOUNTS = {
    "nfs": [
        "-t",
        "nfs4",
        "-o",
        "vers=4.2,addr=127.0.0.1,clientaddr=127.0.0.1,actimeo=0",
        "127.0.0.1:/",
    ],
    "smb": [
        "-t",
        "cifs",
        "-o",
        "ip=127.0.0.1,vers=3.0,user=nobody,sec=none,nosharesock",
        "//127.0.0.1/share",
    ],
}


@contextlib.contextmanager
def mounted(kind, folder):
    """A mount named "there" stands for another host.

    Two NFS mounts are one client, whose delegations are not recalled, so there it is the server's own folder.
    """
    folder.mkdir()
    how = ["--bind", "/run/nfs-export"] if (kind, folder.name) == ("nfs", "there") else MOUNTS[kind]
    run("mount", "--internal-only", *how, folder)
    try:
        yield folder
    finally:
        run("umount", "--lazy", folder)
