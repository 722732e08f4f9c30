"""Runs one command in one guest, and judges how that went.

The command, its output and its status pass through files in a shared folder. virtme-ng's own channels
need udev in the guest; without it they fall back to the console, where a command's text could not be told
from the kernel's.
"""

import contextlib
import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from benchmark.shell import BUILD, ROOT, BenchError, Command
from virtual import parts

TIMED_OUT = 124
NO_REPORT = 125
KERNEL_FAULT = 123

CPUS = 2
MEMORY = "4G"
POLL_SECONDS = 0.1
LOG_LINES_SHOWN = 40
LOG_LINES_BEFORE_FAULT = 5
EMULATED = [
    "--disable-kvm",
    *("--kopt", "mitigations=off", "--kopt", "no5lvl"),  # both are slow to emulate
    *("--kopt", "maxcpus=1"),  # the second processor is for the tests that bring it online
]
# With a thread for each processor, QEMU 7.2 can leave both looping in the kernel's exception entry, as when
# one keeps a stale translation of code that the other has patched. Every attach patches the kernel.
ONE_THREAD = ["-accel", "tcg,thread=single"]
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

# At the start of a message only: notices about processor flaws hold "WARNING:", and those about a crashed
# program "general protection fault".
FAULT = re.compile(
    r"^\[ *[\d.]+\] (WARNING: |BUG: |kernel BUG at|Oops|general protection fault|Kernel panic|UBSAN: "
    r"|watchdog: BUG|INFO: task .* blocked|rcu: INFO: .*stall|-+\[ cut here \])",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Job:
    command: list[str]
    seconds: float
    shares: list[Path]


def write_job(job: Job, folder: Path) -> None:
    """Writes what vm/enter reads."""
    variables = {name: value for name, value in os.environ.items() if name.startswith("DBMBPF_")} | {
        "DBMBPF_BUILD": str(BUILD),
        "DBMBPF_IN_VM": "1",
        "DBMBPF_KSMBD": str(parts.smb_server()),
        "PATH": f"{BUILD / 'bin'}:{SYSTEM_PATH}",
        "LANG": "C.UTF-8",
    }
    settings = [f"{name}={value}" for name, value in variables.items()]
    (folder / "job").write_text(
        f"shares=({shlex.join(map(str, job.shares))})\n"
        f"command=({shlex.join(['env', f'--chdir={Path.cwd()}', *settings, *job.command])})\n"
    )
    (folder / "output").touch()
    # virtme-ng would spend a third of the boot in this program, on a root that the job does not use.
    (folder / "systemd-tmpfiles").symlink_to("/bin/true")


def export(path: Path, tag: str, *options: str) -> Command:
    escaped = str(path).replace(",", ",,")
    common = f"local,path={escaped},mount_tag={tag},security_model=none,multidevs=remap"
    return ["-virtfs", ",".join([common, *options])]


def boot_command(series: str, job: Job, folder: Path) -> Command:
    image = parts.kernel_image(series)
    kvm = parts.kvm_works(image)
    parts.say(f"booting {image.name.removeprefix('vmlinuz-')} {'with' if kvm else 'without'} KVM")
    return [
        parts.virtme_run(),
        *("--kimg", image, "--mods", "auto", "--memory", MEMORY, "--force-9p"),
        *("--cpus", str(CPUS)),
        *([] if kvm else EMULATED),
        *("--busybox", parts.busybox()),
        *("--show-boot-console", "--kopt", "loglevel=7", "--kopt", "oops=panic"),
        *("--kopt", f"PATH={folder}:{SYSTEM_PATH}"),
        *("--overlay-rwdir", "/etc", "--overlay-rwdir", "/usr"),
        *("--script-sh", shlex.quote(str(ROOT / "vm/enter"))),
        "--qemu-opts",
        *([] if kvm else ONE_THREAD),
        *export(Path("/"), "host", "readonly=on"),
        *export(folder, "job"),
        *(word for index, share in enumerate(job.shares) for word in export(share, f"share{index}")),
    ]


def relay(console: IO[bytes], folder: Path, seconds: float) -> bool:
    """Shows the output and keeps the console's text. Returns whether the guest ended in time."""
    deadline = time.monotonic() + seconds
    with (folder / "output").open("rb") as output, (folder / "console").open("wb", buffering=0) as log:
        ended = False
        while not ended and time.monotonic() < deadline:
            if select.select([console], [], [], POLL_SECONDS)[0]:
                ended = not log.write(os.read(console.fileno(), 1 << 16))
            sys.stdout.buffer.write(output.read())
            sys.stdout.buffer.flush()
    return ended


def boot(command: Command, folder: Path, seconds: float) -> bool:
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"PATH": SYSTEM_PATH, "TMPDIR": str(folder)},
        start_new_session=True,
    ) as virtme:
        assert virtme.stdout
        try:
            return relay(virtme.stdout, folder, seconds)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(virtme.pid, signal.SIGKILL)  # QEMU is its child


def judge(series: str, folder: Path, in_time: bool) -> int:
    console = (folder / "console").read_text(errors="replace")
    reported = (folder / "status").read_text() if (folder / "status").exists() else ""
    shown = console.splitlines()[-LOG_LINES_SHOWN:]
    if fault := FAULT.search(console):
        status, problem = KERNEL_FAULT, "the kernel reported a fault"
        first = max(0, console.count("\n", 0, fault.start()) - LOG_LINES_BEFORE_FAULT)
        shown = console.split("\n")[first : first + LOG_LINES_SHOWN]
    elif not in_time:
        status, problem = TIMED_OUT, "the guest ran out of time (see --timeout)"
    elif not reported:
        status, problem = NO_REPORT, "the guest ended without reporting a status"
    else:
        return int(reported)
    print(*shown, sep="\n", file=sys.stderr)
    kept = (folder / "console").replace(parts.HOME / f"failed-{series}.log")
    parts.say(f"{problem}; the whole log is {kept}")
    return status


def run_in(series: str, job: Job) -> int:
    if not shutil.which(parts.QEMU, path=SYSTEM_PATH):
        raise BenchError("QEMU is not installed: run tools/install-deps vm")
    if re.search(r'[\s",]', str(BUILD)):
        raise BenchError(
            f"virtme-ng cannot boot from '{BUILD}': set DBMBPF_BUILD to a path of plain characters"
        )
    parts.HOME.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="run-", dir=parts.HOME) as name:
        folder = Path(name)
        write_job(job, folder)
        return judge(series, folder, boot(boot_command(series, job, folder), folder, job.seconds))
