"""What this machine allows, found out without asking dbmbpf."""

import ctypes
import functools
import os
import shutil
import struct
from pathlib import Path

import pytest

from harness.commands import run

SYS_BPF = 321
BPF_MAP_CREATE = 0
BPF_MAP_TYPE_ARRAY = 2
NOBODY = 65534
RLIMIT_LOCKS = 10
NEW_PIDS = ["unshare", "--pid", "--fork", "--mount-proc"]


@functools.cache
def why_no_bpf():
    if os.geteuid() != 0:
        return "needs root"
    attributes = struct.pack("4I", BPF_MAP_TYPE_ARRAY, 4, 4, 1)
    descriptor = ctypes.CDLL(None, use_errno=True).syscall(
        SYS_BPF, BPF_MAP_CREATE, attributes, len(attributes)
    )
    if descriptor < 0:
        return f"needs BPF, which the kernel refuses: {os.strerror(ctypes.get_errno())}"
    os.close(descriptor)
    if not Path("/sys/bus/event_source/devices/uprobe").exists():
        return "needs a kernel with uprobes"
    return None


def as_ordinary_user():
    """The words to put before a command so that it runs without privileges."""
    if os.geteuid() != 0:
        return []
    return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def need(what, *trial):
    """Skips the test unless a trial command, which does not involve dbmbpf, works."""
    if not shutil.which(str(trial[0])):
        pytest.skip(f"needs {what}: there is no {trial[0]}")
    done = run(*trial, status=None)
    if done.returncode:
        pytest.skip(f"needs {what}: {done.stderr.strip()}")


def in_own_mounts(script):
    """A wrapper that runs the script in a new mount namespace. The program's path is $0."""
    need("mount namespaces", "unshare", "--mount", "true")
    return ["unshare", "--mount", "sh", "-ec", script]


def own_cgroup():
    """The folder of this process's cgroup, in the unified hierarchy."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    inner = Path("/proc/self/cgroup").read_text().partition("0::")[2].strip()
    for _, folder, kind, *_ in mounts:
        if kind == "cgroup2" and os.access(folder + inner, os.W_OK):
            return Path(folder + inner)
    return pytest.skip("needs a writable cgroup2 file system")


def has_pmu():
    return any(Path("/sys/bus/event_source/devices").glob("cpu*/events/instructions"))


def has_avx2():
    return "avx2" in Path("/proc/cpuinfo").read_text().split()
