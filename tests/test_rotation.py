"""Names with %h and %p, rotation, and the size cap."""

import socket
from pathlib import Path

import pytest

from harness.commands import DBMBPF, build, column, document, error_of, launcher, record, run, spent
from harness.live import Puppet, wait_until
from harness.recordings import query
from harness.scenes import INCLUDE, puppet_with

EVERY_ROUND = ["--rotate", "0.1"]


def earlier_files():
    return sorted(Path().glob("dbmbpf.data.*Z"))


def all_files():
    return [*earlier_files(), Path("dbmbpf.data")]


def disk_taken():
    return sum(path.stat().st_size for path in Path().glob("dbmbpf.data*"))


def await_rotation(process):
    """One that was under way may have read the counters already, so callers that care wait for two."""
    before = earlier_files()[-1:]
    wait_until(lambda: earlier_files()[-1:] not in (before, []), process)


def modules_in(file):
    return {Path(path).name for (path,) in query("SELECT path FROM modules", file)}


def summed(name, by, files):
    totals = {}
    for file in files:
        for key, number in column(name, by, file).items():
            totals[key] = totals.get(key, 0) + number
    return totals


def test_the_output_is_named_after_the_host_and_the_collector(processes):
    puppet = Puppet(processes, puppet_with("names.c"), launcher("-o", "%h.%p.%%p"))
    puppet.ask("work", 3)
    puppet.finish()
    assert spent("region", f"{socket.gethostname()}.{puppet.process.pid}.%p") == {"work": 30}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "100%"], "%%"),
        (["-o", "%x"], "%%"),
        (["--rotate", "0"], "--rotate takes"),
        (["--rotate", "1", "--interval", "1M"], "leave out --rotate"),
        (["--max-size", "10"], "--max-size takes"),
        (["--max-size", "1GB"], "--max-size takes"),
    ],
)
def test_bad_options_are_refused(options, message):
    assert message in error_of(DBMBPF, "record", *options, "--", "true")
    assert not list(Path().iterdir())


def test_rotated_files_are_whole_and_add_up(recorded):
    with recorded(puppet_with("names.c"), *EVERY_ROUND, "--cti") as puppet:
        puppet.ask("start-helper")
        puppet.ask("work-in-helper", 1)
        puppet.ask("work-in-child", 2)
        puppet.ask("scope", "named")
        puppet.ask("enter")
        puppet.ask("spend", 7)
        await_rotation(recorded.collector)
        await_rotation(recorded.collector)
        puppet.ask("spend", 500)
        puppet.ask("leave")
        puppet.ask("work-in-helper", 40)
        puppet.ask("scope", "named")
    files = all_files()
    expected = {"work": 430, "named": 20, "long": 507}
    assert summed("indirect_call", "region", files) == expected
    assert summed("entries", "region", files) == {"work": 43, "named": 2, "long": 1}
    assert spent("region", files[0]) != expected
    assert all(document("report", file)["recording"]["finished"] for file in files)

    kinds = [row for file in files for row in document("cti", file)["summary"]]
    assert sum(row["traced"] or 0 for row in kinds if row["kind"] == "indirect_call") == 957


def test_a_busy_process_is_cut_without_loss_and_the_report_says_so(processes):
    puppet = Puppet(processes, puppet_with("names.c"), launcher(*EVERY_ROUND))
    entries = 0
    while len(earlier_files()) < 2:
        puppet.ask("work", 100_000)
        entries += 100_000
    puppet.finish()
    files = all_files()
    assert summed("entries", "region", files) == {"work": entries}
    assert summed("indirect_call", "region", files)["work"] == pytest.approx(10 * entries, rel=1e-3)
    for file in files[1:]:
        assert "running at a rotation" in run(DBMBPF, "report", file).stdout
        if column("instructions", "region", file):  # the last rotation may have come after all the work
            run(DBMBPF, "bbv", file, "-o", f"vectors-{file.name}")


@pytest.mark.modules("annotated")
def test_a_rotation_is_not_blamed_on_the_build(processes):
    puppet = Puppet(processes, puppet_with("names.c", "--dbmbpf=bbv"), launcher(*EVERY_ROUND))
    await_rotation(puppet.process)
    puppet.ask("work", 100)
    puppet.finish()
    later = max(all_files()[1:], key=lambda file: spent("region", file).get("work", 0))
    vectors, points = (run(DBMBPF, command, later, "-o", "out").stdout for command in ["bbv", "simpoint"])
    assert "record without --rotate" in " ".join(vectors.split())
    assert "after a rotation" in " ".join(points.split())
    assert "--dbmbpf=bbv" not in vectors + points


@pytest.mark.usefixtures("each_coverage")
def test_a_later_file_lacks_what_has_ended(processes):
    first, second = puppet_with("names.c"), build("puppet.c", "-O1", INCLUDE, name="second")
    script = f"echo work 5 | {second} >/dev/null; exec {first}"
    puppet = Puppet(processes, script, [*launcher(*EVERY_ROUND), "sh", "-c"])
    puppet.ask("work", 1)  # translated code is stored only once it has been counted
    await_rotation(puppet.process)
    await_rotation(puppet.process)
    rotations = len(earlier_files())
    puppet.ask("work", 2)
    puppet.finish()
    first_files, later_files = all_files()[:rotations], all_files()[rotations:]
    assert summed("indirect_call", "region", first_files)["work"] == 60
    assert summed("indirect_call", "region", later_files) == {"work": 20}
    assert set().union(*map(modules_in, first_files)) >= {"program", "second"}
    assert set().union(*map(modules_in, later_files)) & {"program", "second"} == {"program"}


def test_the_oldest_files_are_dropped_first(processes):
    cap = 600_000
    program = puppet_with("names.c")
    record(program, input="work 1\n")
    old = [Path(f"dbmbpf.data.2001010{day}T000000.000000Z") for day in range(1, 7)]
    for path in [*old, Path("dbmbpf.data.notes")]:
        path.write_bytes(bytes(100_000 if path in old else 1))
    puppet = Puppet(processes, program, launcher(*EVERY_ROUND, "--max-size", cap))
    wait_until(lambda: not old[0].exists(), puppet.process)
    await_rotation(puppet.process)
    puppet.finish()
    kept = [path for path in old if path.exists()]
    assert kept == old[len(old) - len(kept) :]
    assert cap / 3 < disk_taken() <= cap
    assert Path("dbmbpf.data.notes").exists()
    assert not Path("dbmbpf.data.old").exists()


def test_without_rotation_the_cap_ends_the_recording(recorded):
    cap = 500_000
    with recorded(puppet_with("names.c"), "--max-size", cap) as puppet:
        puppet.ask("work", 3)
        names = 0
        while not Path("dbmbpf.data").exists() or not document("report")["recording"]["finished"]:
            names += 5
            puppet.ask("many", names)
        assert not puppet.is_counting()
        if recorded.attaches:
            recorded.collector.wait()
    assert "size cap" in recorded.messages
    assert document("report")["recording"]["ending"] == "the size cap was reached"
    assert spent()["work"] == 30
    assert disk_taken() <= cap
