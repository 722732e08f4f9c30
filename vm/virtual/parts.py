"""Fetches virtme-ng and the kernels into the build folder, once, and finds out whether KVM works."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from benchmark import debian
from benchmark.shell import BUILD, BenchError, Command, run

HOME = BUILD / "vm"
VIRTME_VERSION = "1.42"
QEMU = "qemu-system-x86_64"
KVM_TRIAL_SECONDS = 15

META_PACKAGES = {"6.1": "linux-image-amd64", "6.12": "linux-image-6.12-amd64"}
"""The generic kernels: the cloud ones panic under virtme-ng."""


def say(message: str) -> None:
    print(f"vm: {message}", file=sys.stderr, flush=True)


def made_once(name: str, make: Callable[[Path], None]) -> Path:
    """A folder that `make` has filled, whether runs overlap or an earlier one was interrupted."""
    folder = HOME / name
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            (folder / "complete").touch()
    return folder


def virtme_run() -> Path:
    def install(venv: Path) -> None:
        say(f"installing virtme-ng {VIRTME_VERSION}")
        run([sys.executable, "-m", "venv", venv])
        run([venv / "bin/pip", "install", "--quiet", f"virtme-ng=={VIRTME_VERSION}"])

    return made_once(f"virtme-ng-{VIRTME_VERSION}", install) / "bin/virtme-run"


def apt_options() -> Command:
    return debian.apt_options("deb", HOME / "apt")


def extract(package: str, folder: Path) -> None:
    say(f"fetching {package}")
    run(["apt-get", "-qq", *apt_options(), "download", package], folder)
    archive = next(folder.glob("*.deb"))
    run(["dpkg-deb", "--extract", archive, folder])
    archive.unlink()


def busybox() -> Path:
    """Not installed, since the static one would replace the busybox that the host may boot with."""
    return made_once("busybox", lambda folder: extract("busybox-static", folder)) / "bin/busybox"


def smb_server() -> Path:
    """Not installed, since that would start a server on the host."""

    def unpack(folder: Path) -> None:
        for package in ["ksmbd-tools", "libnl-3-200", "libnl-genl-3-200"]:
            extract(package, folder)

    return made_once("ksmbd", unpack)


def kernel_image(series: str) -> Path:
    def unpack(folder: Path) -> None:
        needs = run(["apt-cache", *apt_options(), "depends", META_PACKAGES[series]]).decode()
        package = re.search(rf"Depends: (linux-image-({re.escape(series)}\.\S+))", needs)
        if not package:
            raise BenchError(
                f"{META_PACKAGES[series]} leads to no {series} kernel; the suite needs Debian 12"
            )
        extract(package[1], folder)
        if not (folder / "lib").exists():
            (folder / "lib").symlink_to("usr/lib")
        run(["/sbin/depmod", "--basedir", folder, package[2]])

    return next(made_once(f"linux-{series}", unpack).glob("boot/vmlinuz-*"))


def boots_with_kvm(image: Path) -> bool:
    """Whether the kernel gets as far as looking for a root file system."""
    machine = ["-accel", "kvm", "-cpu", "host", "-smp", "2", "-m", "512", "-nodefaults", "-no-reboot"]
    boot = [
        "-display",
        "none",
        "-serial",
        "stdio",
        "-kernel",
        str(image),
        "-append",
        "console=ttyS0 panic=-1",
    ]
    try:
        trial = subprocess.run(
            [QEMU, *machine, *boot],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=KVM_TRIAL_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return False
    return b"Unable to mount root fs" in trial.stdout


def kvm_works(image: Path) -> bool:
    """Within another virtual machine, /dev/kvm may open and yet hang. The answer lasts until a reboot."""

    def try_it(folder: Path) -> None:
        if boots_with_kvm(image):
            (folder / "works").touch()

    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return (made_once(f"kvm-{boot}", try_it) / "works").exists()
