"""Each way in which a guest can fail must fail the run."""

import os
import subprocess

import pytest

from harness.commands import ROOT, run
from virtual import guest

KERNELS = os.environ.get("DBMBPF_KERNELS", "6.1").split()

pytestmark = pytest.mark.timeout(1200)  # the first guest waits for its kernel to be fetched


def boots(test):
    """Marks a test that starts a guest."""
    return pytest.mark.slow(pytest.mark.skipif(not KERNELS, reason="DBMBPF_KERNELS is empty")(test))


def in_guest(script, *options):
    command = [ROOT / "vm/run", "--kernel", KERNELS[0], *options, "--", "sh", "-c", script]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@boots
def test_output_status_and_shared_files_come_back(tmp_path):
    shared = tmp_path / "a b,c"
    shared.mkdir()
    done = in_guest(
        f"""sleep 1000 &
        echo kept >'{shared}/file'; echo lost >{tmp_path}/file
        id -u; echo '[ 1.0] BUG: only output' >/dev/stderr; uname -r; exit 7""",
        *("--share", shared),
    )
    assert done.returncode == 7, done.stderr
    assert done.stdout.startswith(f"0\n[ 1.0] BUG: only output\n{KERNELS[0]}.")
    assert (shared / "file").read_text() == "kept\n"
    assert not (tmp_path / "file").exists()


@boots
@pytest.mark.parametrize(
    ("script", "status", "message"),
    [
        ("echo '<4>WARNING: CPU: 0 PID: 1 at a/test.c:1' >/dev/kmsg", guest.KERNEL_FAULT, "at a/test.c:1"),
        ("echo c >/proc/sysrq-trigger", guest.KERNEL_FAULT, "Kernel panic"),
        ("echo b >/proc/sysrq-trigger", guest.NO_REPORT, "without reporting"),
    ],
    ids=["warning", "panic", "reset"],
)
def test_a_guest_that_goes_wrong_fails(script, status, message):
    # Only a guest has this mount: the scripts must never reach another machine.
    done = in_guest(f"mountpoint -q /run/dbmbpf-vm/job && {script}")
    assert done.returncode == status, done.stderr
    assert message in done.stderr


@boots
def test_doctor_and_record_agree_under_lockdown():
    """It cannot be undone, so it takes a guest of its own."""
    done = in_guest(
        """mountpoint -q /run/dbmbpf-vm/job || exit
        mountpoint -q /sys/kernel/security || mount -t securityfs none /sys/kernel/security
        for level in integrity confidentiality; do
            echo $level >/sys/kernel/security/lockdown
            dbmbpf doctor; echo "doctor $?"
            dbmbpf record -a -d 0.1; echo "record $?"
        done"""
    )
    _, _, locked = done.stdout.partition("doctor 0\n")
    lenient, _, locked = locked.partition("record 1\n")
    doctor, _, record = locked.partition("doctor 1\n")
    assert "no process with dbmbpf notes" in lenient, done.stdout + done.stderr
    assert "missing  attaching" in doctor
    assert "ok       launching" in doctor
    assert "lockdown" in doctor
    assert "lockdown" in record


@boots
def test_a_guest_that_takes_too_long_fails():
    done = in_guest("sleep 1000", "--timeout", "5")
    assert done.returncode == guest.TIMED_OUT, done.stderr


@pytest.mark.parametrize(
    ("message", "is_fault"),
    [
        ("WARNING: CPU: 1 PID: 212 at kernel/events/uprobes.c:604 uprobe_write_opcode+0x1c/0x7d0", True),
        ("kernel BUG at mm/slub.c:419!", True),
        ("BUG: kernel NULL pointer dereference, address: 0000000000000000", True),
        ("Oops: general protection fault, probably for non-canonical address", True),
        ("general protection fault: 0000 [#1] PREEMPT SMP NOPTI", True),
        ("watchdog: BUG: soft lockup - CPU#0 stuck for 26s! [dbmbpf:300]", True),
        ("INFO: task dbmbpf:300 blocked for more than 120 seconds.", True),
        ("rcu: INFO: rcu_preempt self-detected stall on CPU", True),
        ("RETBleed: WARNING: Spectre v2 mitigation leaves CPU vulnerable to RETBleed attacks", False),
        ("traps: program[301] general protection fault ip:401000 sp:7ffc0000 error:0", False),
    ],
)
def test_faults_are_told_from_other_messages(message, is_fault):
    assert bool(guest.FAULT.search(f"[    0.100000] x\r\n[   12.345678] {message}\r\n")) == is_fault


@pytest.mark.parametrize(
    ("cases", "status", "total"),
    [
        ("<testcase/><testcase><skipped/></testcase>", 0, "1 passed, 0 failed, 1 skipped"),
        ("<testcase><failure/></testcase><testcase><error/></testcase>", 1, "0 passed, 2 failed, 0 skipped"),
        ("<testcase/>", guest.KERNEL_FAULT, "1 passed, 1 failed, 0 skipped"),
        ("<cut-short", guest.TIMED_OUT, "0 passed, 1 failed, 0 skipped"),
    ],
)
def test_the_total_counts_a_failed_guest(tmp_path, cases, status, total):
    (tmp_path / "linux-6.1.xml").write_text(f"<testsuite>{cases}</testsuite>")
    (tmp_path / "linux-6.1.status").write_text(f"{status} 30\n")
    done = subprocess.run([ROOT / "tools/sum-results", tmp_path], capture_output=True, text=True, check=False)
    assert done.stdout.splitlines()[-1] == total
    assert done.returncode == (status != 0)


def test_the_total_of_the_quick_form_says_so(tmp_path):
    (tmp_path / "host.xml").write_text("<testsuite><testcase/></testsuite>")
    (tmp_path / "host.status").write_text("0 30\n")
    last_line = run(ROOT / "tools/sum-results", "--quick", tmp_path).stdout.splitlines()[-1]
    assert last_line.startswith("1 passed, 0 failed, 0 skipped (quick form")
