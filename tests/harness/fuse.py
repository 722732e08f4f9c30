"""A FUSE server that shows the folder `backing` as `served`. Run it in a mount namespace of its own.

While a file named `hang` exists it takes requests and does not answer, which not even SIGKILL interrupts.
"""

import ctypes
import os
import struct
import time
from pathlib import Path

LOOKUP, FORGET, GETATTR, OPEN, READ, RELEASE, FLUSH, INIT = 1, 2, 3, 14, 15, 18, 25, 26
STATFS, INTERRUPT, BATCH_FORGET = 17, 36, 42
ENOENT, ENOSYS = 2, 38
KEEP_CACHE = 2

nodes = [None, Path("backing")]


def attributes(node):
    status = nodes[node].stat()
    return struct.pack("6Q10I", node, status.st_size, 0, 0, 0, 0, 0, 0, 0, status.st_mode, 1, 0, 0, 0, 0, 0)


def look_up(path):
    if not path.exists():
        return ENOENT
    if path not in nodes:
        nodes.append(path)
    return struct.pack("4Q2I", nodes.index(path), 0, 0, 0, 0, 0) + attributes(nodes.index(path))


def answer(operation, node, body):
    """Bytes, or an error number. Nothing is valid for any time, so the kernel asks at every use."""
    if operation == INIT:
        return struct.pack("4I2HI", 7, 22, 1 << 17, 0, 0, 0, 4096)
    if operation == LOOKUP:
        return look_up(nodes[node] / body.rstrip(b"\0").decode())
    if operation == GETATTR:
        return bytes(16) + attributes(node)
    if operation == STATFS:
        return bytes(80)
    if operation == OPEN:
        return struct.pack("Q2I", 0, KEEP_CACHE, 0)
    if operation == READ:
        _, offset, size = struct.unpack_from("2QI", body)
        return nodes[node].read_bytes()[offset : offset + size]
    return b"" if operation in (FLUSH, RELEASE) else ENOSYS


def main():
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other".encode()
    Path("served").mkdir()
    assert ctypes.CDLL(None).mount(b"test", b"served", b"fuse", ctypes.c_ulong(0), options) == 0
    print("mounted", flush=True)
    while request := os.read(device, 1 << 18):
        _, operation, unique, node = struct.unpack_from("2I2Q", request)
        if operation in (FORGET, INTERRUPT, BATCH_FORGET):
            continue
        while Path("hang").exists():
            time.sleep(0.01)
        reply = answer(operation, node, request[40:])
        error, data = (reply, b"") if isinstance(reply, int) else (0, reply)
        os.write(device, struct.pack("IiQ", 16 + len(data), -error, unique) + data)


if __name__ == "__main__":
    main()
