"""Processes whose IDs and files look different outside: namespaces, overlayfs, chroots, deletions."""

import re
import shutil
from pathlib import Path

import pytest

from harness import machine
from harness.commands import GCC, build, document, run, spent
from harness.live import Collector, Puppet, wait_until
from harness.machine import NEW_PIDS, in_own_mounts
from harness.scenes import (
    assert_counted_or_explained,
    assert_whole,
    column_so_far,
    in_vm,
    innermost,
    notices,
    object_of,
    plugin,
    puppet_with,
)

pytestmark = pytest.mark.modules("annotated")


@pytest.mark.privileged
@pytest.mark.kernel
def test_other_pid_namespace(recorded):
    program = puppet_with("children.c")
    machine.need("PID namespaces", *NEW_PIDS, "true")
    with recorded(program, wrapper=NEW_PIDS) as puppet:
        assert puppet.pid == 1
        outside = innermost(puppet.process.pid)
        puppet.ask("work", 1)
        puppet.ask("work-in-new-thread", 20)
        puppet.ask("child", "fork 300 _exit")
        puppet.ask("child", "vfork 4000 kill")
    by_process = spent("process")
    assert by_process.pop(str(outside)) == 210
    assert sorted(by_process.values()) == [3000, 40_000]
    assert_whole()


@pytest.mark.privileged
def test_first_processes_of_two_namespaces_do_not_mix(recorded):
    program = puppet_with("children.c")
    machine.need("PID namespaces", *NEW_PIDS, "true")
    twice = ["sh", "-c", f'"$0"; echo 0; {" ".join(NEW_PIDS)} "$0"; echo 0; {" ".join(NEW_PIDS)} "$0"']
    with recorded(program, wrapper=twice, outermost=True) as puppet:
        for entries in [1, 20]:
            puppet.ask("leave")
            assert puppet.ask("work", entries) == 1
    assert sorted(spent("process").values()) == [10, 200]


@pytest.mark.privileged
def test_other_user_namespace(recorded):
    program = build("puppet.c")
    machine.need("user namespaces", "unshare", "--map-root-user", "true")
    with recorded(program, wrapper=["unshare", "--map-root-user"]) as puppet:
        puppet.ask("work-in-child", 2)
    assert spent() == {"work": 20}


def use_library(puppet, path):
    puppet.ask("work", 1)
    puppet.ask("load", path)
    puppet.ask("call", 20)


USED = {"work": 10, "inner": 20, "inner-arrives": 1}


def spent_while_loaded():
    return {name: units for name, units in spent().items() if not name.endswith("-departs")}


@pytest.mark.privileged
def test_other_mount_namespace_with_other_files_at_the_same_paths(recorded):
    program = puppet_with("loader.c")
    plugin("inner")
    Path("root").mkdir()
    puppet_with("loader.c", "-O0", name="root/program")
    plugin("outer").rename("root/inner.so")
    wrapper = in_own_mounts('mount -t tmpfs none root; cp "$0" inner.so root; exec root/program')
    with recorded(program, wrapper=wrapper) as puppet:
        use_library(puppet, Path("root/inner.so").resolve())
    assert spent_while_loaded() == USED
    assert_whole()


OVERLAY = "mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work merged"


def lay_out_overlay(layer, *files):
    for folder in ["lower", "upper", "work", "merged"]:
        Path(folder).mkdir()
    for file in files:
        shutil.copy(file, layer)
    machine.need("overlayfs", *in_own_mounts(OVERLAY))


@pytest.mark.privileged
@pytest.mark.parametrize("layer", [in_vm("lower"), "upper"])
def test_overlayfs(recorded, layer):
    program, library = puppet_with("loader.c"), plugin("inner")
    lay_out_overlay(layer, program, library)
    with recorded(program, wrapper=in_own_mounts(f"{OVERLAY}; exec merged/program")) as puppet:
        use_library(puppet, "merged/inner.so")
        puppet.ask("work-in-child", 300)
    assert spent_while_loaded() == USED | {"work": 3010}
    assert_whole()


@pytest.mark.privileged
def test_overlayfs_file_that_was_copied_up_while_it_ran(processes):
    program = build("puppet.c")
    lay_out_overlay("lower", program)
    puppet = Puppet(processes, program, in_own_mounts(f"{OVERLAY}; exec merged/program"))
    Path(f"/proc/{puppet.pid}/cwd/merged/program").chmod(0o700)
    assert Path("upper/program").exists()
    with Path("messages").open("w") as log:
        collector = Collector(processes, puppet.pid, may_refuse=True, stderr=log)
    puppet.ask("work", 2)
    collector.stop(statuses=(0, 1))
    puppet.finish()
    assert_counted_or_explained({"work": 20}, "overlay|semaphores", Path("messages").read_text())


def furnish_jail(program, *files):
    """Copies in the program, the libraries that it needs and the files. There is no /proc."""
    for path in re.findall(r"/\S+", run("ldd", program).stdout):
        Path(f"jail{path}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, f"jail{path}")
    for file in [program, *files]:
        shutil.copy(file, "jail")


@pytest.mark.privileged
def test_attach_to_a_process_in_a_chroot(processes):
    furnish_jail(puppet_with("loader.c"), plugin("inner"))
    puppet = Puppet(processes, "/program", ["chroot", "jail"])
    with Collector(processes, puppet.pid):
        use_library(puppet, "/inner.so")
    assert spent() == USED
    assert_whole()


def await_two_commits(collector):
    lengths = set()

    def have_come():
        lengths.add(document("report")["recording"]["duration_ns"])
        return len(lengths) > 2

    wait_until(Path("dbmbpf.data").exists, collector)
    wait_until(have_come, collector)


@pytest.mark.privileged
def test_program_started_in_a_chroot_while_recording(recorded):
    program = puppet_with("loader.c")
    furnish_jail(program)
    wrapper = ["sh", "-c", '"$0"; echo 0; exec chroot jail /program']
    with recorded(program, wrapper=wrapper, outermost=True) as puppet:
        puppet.ask("work", 1)
        puppet.ask("leave")
        puppet.ask("work", 20)
        await_two_commits(recorded.collector)  # only while it runs can a launch see that it is annotated
    if recorded.attaches:
        assert spent() == {"work": 210}
    assert_counted_or_explained({"work": 210}, "chroot|mount|DBMBPF_LAUNCH", recorded.messages)


@pytest.mark.privileged
def test_process_that_enters_a_chroot_and_then_forks(recorded):
    program = puppet_with("children.c")
    Path("jail").mkdir()
    with recorded(program) as puppet:
        assert puppet.ask("chroot", "jail") == 0
        puppet.ask("work", 1)
        puppet.ask("child", "fork 20 _exit")
    if recorded.attaches:
        assert spent() == {"work": 210}
    assert_counted_or_explained({"work": 210}, "chroot|mount|DBMBPF_LAUNCH|reach", recorded.messages)


def spoil(path, how, other):
    if how == "deleted":
        path.unlink()
    else:
        other.rename(path)


@pytest.mark.parametrize("how", ["deleted", "replaced"])
def test_files_go_during_the_recording(recorded, how):
    program, library = puppet_with("loader.c"), plugin("inner")
    others = puppet_with("loader.c", "-O0", name="other"), plugin("outer")
    with recorded(program) as puppet:
        puppet.ask("load", library)
        for path, other in zip([program, library], others, strict=True):
            spoil(path, how, other)
        puppet.ask("work", 1)
        puppet.ask("in-child")
        puppet.ask("call", 20)
        puppet.ask("leave")
    assert spent_while_loaded() == USED
    assert_whole()


@pytest.mark.privileged
@pytest.mark.parametrize("how", [in_vm("deleted"), "replaced"])
def test_files_are_gone_before_the_attach(processes, how):
    program, library = puppet_with("loader.c"), plugin("inner")
    others = puppet_with("loader.c", "-O0", name="other"), plugin("outer")
    puppet = Puppet(processes, program)
    puppet.ask("load", library)
    for path, other in zip([program, library], others, strict=True):
        spoil(path, how, other)
    with Collector(processes, puppet.pid):
        puppet.ask("work", 1)
        puppet.ask("call", 20)
    assert spent() == {"work": 10, "inner": 20}
    assert_whole()


@pytest.mark.privileged
@pytest.mark.parametrize("flags", [in_vm("-O2"), "-static"])
def test_time_in_code_without_notes_is_shown_by_function(recorded, flags):
    program = puppet_with("plain_work.c", object_of("foreign.c", compilers=GCC), flags)

    def has_ticks_in_both():
        return column_so_far("ticks", "function").keys() >= {"foreign_work", "rand_r"}

    with recorded(program) as puppet:
        puppet.repeat_until(has_ticks_in_both, "rounds", 5_000_000)
    program.unlink()
    rows = {row["function"]: row for row in document("report", "--by", "function")["rows"]}
    for name, module in [
        ("foreign_work", "program"),
        ("rand_r", "program" if flags == "-static" else "libc"),
    ]:
        assert rows[name]["ticks"] > 0
        assert module in Path(rows[name]["module"]).name
        assert rows[name]["basis"] == "not_counted"
        assert not rows[name]["instructions"]
    assert rows["spend"]["basis"] == "counted"
    facts = document("report")["recording"]
    assert (
        round(facts["uncounted_share"] * facts["ticks"])
        >= rows["foreign_work"]["ticks"] + rows["rand_r"]["ticks"]
    )
    assert re.search("foreign_work|rand_r", notices("largest_uncounted"))
