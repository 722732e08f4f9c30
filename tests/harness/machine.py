"""What this machine allows, found out without asking dbmbpf."""

import ctypes
import functools
import os
import struct
from pathlib import Path

SYS_BPF = 321
BPF_MAP_CREATE = 0
BPF_MAP_TYPE_ARRAY = 2
NOBODY = 65534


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


def has_avx2():
    return "avx2" in Path("/proc/cpuinfo").read_text().split()
