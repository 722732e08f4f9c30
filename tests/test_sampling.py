"""Estimates, their intervals, and events. No test here should fail by chance once in 10,000 runs."""

import math
import statistics
from pathlib import Path

import pytest

from harness import machine
from harness.commands import DBMBPF, build, column, document, error_of, record, run, spent
from harness.live import Collector, Puppet
from harness.scenes import notices, puppet_with

SIGMAS = 5  # a normal variable is further than this from its mean less than once in a million
SAMPLED = ["--mode", "sampled"]
REGIONS = ["request", "compute", "stream"]
PER_ROUND = 7


def steady(*flags, **options):
    return puppet_with("steady.c", *flags, **options)


def rows(by="region"):
    return {row[by]: row for row in document("report", "--by", by)["rows"]}


def exact_rows(processes, program, *commands):
    """Makes dbmbpf.data anew, from an exact launch."""
    puppet = Puppet(processes, program, [DBMBPF, "record", "--"])
    for command in commands:
        puppet.ask(*command)
    puppet.finish()
    return rows()


def covers(row, figure, truth):
    return abs(row[figure] - truth) <= row[f"{figure}_error"]


def fewest_hits(trials, chance):
    """So few successes that fewer come less than once in a million."""
    below = 0
    for hits in range(trials + 1):
        below += math.comb(trials, hits) * chance**hits * (1 - chance) ** (trials - hits)
        if below > 1e-6:
            return hits
    return trials


def test_every_counts_the_first_execution_and_every_entry(recorded):
    with recorded(puppet_with("names.c"), "--every", 1_000_000) as puppet:
        puppet.ask("many", 50)
    assert spent() == {f"name-{number}": 10 for number in range(50)}
    assert set(column("entries", "region").values()) == {1}


@pytest.mark.kernel
def test_every_scales_by_the_exact_number_of_entries(recorded):
    with recorded(steady(), "--every", 50) as puppet:
        puppet.ask("work", 12_345)
    work = rows()["work"]
    assert (work["entries"], work["basis"], work["exact"]) == (12_345, "estimated", False)
    assert work["indirect_call"] == 123_450
    assert "95%" in notices("estimated")


def test_every_leaves_the_other_executions_dormant(recorded):
    trials, chance = 2000, 1 / 10
    with recorded(steady(), "--every", 10) as puppet:
        counted = sum(puppet.is_counting() for _ in range(trials))
    assert abs(counted - trials * chance) < SIGMAS * math.sqrt(trials * chance * (1 - chance)) + 1


def test_every_one_is_exact(recorded):
    with recorded(steady(), "--every", 1) as puppet:
        truth = puppet.ask("vary", "uneven")
    assert spent() == {"uneven": truth}
    assert rows()["uneven"]["exact"]


@pytest.mark.parametrize(("every", "period"), [(2, 2), (8, 8), (10, 5), (16, 64), (7, 7)])
def test_every_does_not_fall_in_step_with_periodic_work(recorded, every, period):
    periods = 50_000
    with recorded(steady(), "--every", every) as puppet:
        puppet.ask("beat", f"{periods} {period}")
    entries, heavy = periods * period, 1 / period
    sigma = entries * 100 * math.sqrt(heavy * (1 - heavy) * every / entries)
    assert spent()["beat"] == pytest.approx(entries + 100 * periods, abs=SIGMAS * sigma)


def test_every_with_nested_regions_threads_and_children(recorded):
    """Each region's own part is the same every time, so the estimates have no error."""
    with recorded(steady(), "--every", 10) as puppet:
        puppet.ask("enter")
        puppet.ask("work", 1000)
        puppet.ask("work-in-new-thread", 2000)
        puppet.ask("work-in-child", 4000)
        puppet.ask("spend", 5)
        puppet.ask("leave")
    assert spent() == {"work": 70_000, "long": 70_005}


def test_intervals_of_every_cover_the_truth_about_as_often_as_they_say(processes):
    program, commands = steady(), [("vary", f"trial-{number}") for number in range(600)]
    truths = exact_rows(processes, program, *commands)
    puppet = Puppet(processes, program, [DBMBPF, "record", "--every", 10, "--"])
    for command in commands:
        puppet.ask(*command)
    puppet.finish()
    estimates = rows()
    assert estimates.keys() == truths.keys()
    for figure in ["instructions", "bytes"]:
        hits = sum(covers(row, figure, truths[name][figure]) for name, row in estimates.items())
        print(f"{figure}: {hits} of {len(commands)} intervals cover the truth")
        assert hits >= fewest_hits(len(commands), 0.93)
        misses = [row[figure] - truths[name][figure] for name, row in estimates.items()]
        spread = statistics.pstdev(misses)
        assert abs(statistics.mean(misses)) < SIGMAS * spread / math.sqrt(len(misses)), "biased"
        assert statistics.median(row[f"{figure}_error"] for row in estimates.values()) < 3.5 * spread, (
            "too wide"
        )


@pytest.mark.privileged
def test_ten_seconds_of_steady_load_are_estimated_within_five_percent(recorded, processes):
    program = steady()
    with recorded(program, *SAMPLED) as puppet:
        rounds = puppet.ask("rounds-for", 10_000)
    estimates, facts = rows(), document("report")["recording"]
    one_round = exact_rows(processes, program, ("rounds", 1))
    assert (facts["mode"], facts["exact"], facts["budget"]) == ("sampled", False, 0.01)
    for name in REGIONS:
        assert (estimates[name]["entries"], estimates[name]["basis"]) == (rounds * PER_ROUND, "estimated")
        for figure in ["instructions", "bytes"]:
            truth = one_round[name][figure] * rounds
            assert estimates[name][figure] == pytest.approx(truth, rel=0.05), (name, figure)
            assert 0 < estimates[name][f"{figure}_error"] < truth / 4


@pytest.mark.privileged
def test_intervals_of_sampled_mode_cover_the_truth_about_as_often_as_they_say(processes):
    """The regions take turns within each burst, and draw their sizes independently."""
    program = steady()
    puppet = Puppet(processes, program)
    with Collector(processes, puppet.pid, *SAMPLED, "--overhead", 5):
        rounds = puppet.ask("mingle-for", 4000)
    estimates = rows()
    truths = exact_rows(processes, program, ("mingle", rounds))
    assert estimates.keys() == truths.keys()
    for figure in ["instructions", "bytes"]:
        hits = sum(covers(row, figure, truths[name][figure]) for name, row in estimates.items())
        print(f"{figure}: {hits} of {len(truths)} intervals cover the truth")
        assert hits >= fewest_hits(len(truths), 0.90)


@pytest.mark.privileged
@pytest.mark.kernel
def test_sampled_mode_has_bursts_ticks_and_exact_entries(recorded):
    with recorded(steady(), *SAMPLED, "--overhead", 20) as puppet:
        puppet.ask("enter")
        rounds = puppet.ask("rounds-for", 2000)
        puppet.ask("leave")
    assert column("entries", "region") == {"long": 1} | dict.fromkeys(REGIONS, rounds * PER_ROUND)
    assert spent().keys() == {"long", "request", "compute"}
    assert column("ticks", "function").keys() >= {"stream"}
    assert column("instructions", "function")["stream"] > 0


@pytest.mark.privileged
def test_process_without_markers_is_estimated_whole(processes):
    puppet = Puppet(processes, build("puppet.c", "-O2", "-DUNMARKED"))
    with Collector(processes, puppet.pid, *SAMPLED, "--overhead", 10):
        for _ in range(10):
            puppet.ask("work", 10_000_000)
    assert rows()["(all)"]["basis"] == "estimated"
    assert spent()["(all)"] == pytest.approx(1e9, rel=0.5)


@pytest.mark.privileged
def test_a_smaller_budget_keeps_more_executions_dormant(processes):
    puppet = Puppet(processes, steady())
    shares = []
    for percent in [0.5, 20]:
        with Collector(processes, puppet.pid, *SAMPLED, "--overhead", percent):
            puppet.ask("rounds-for", 3000)
        facts = document("report")["recording"]
        assert facts["budget"] == pytest.approx(percent / 100)
        shares.append(facts["burst_share"])
    assert 0 < 4 * shares[0] < shares[1]
    assert shares[0] < 0.1


@pytest.mark.privileged
def test_killed_in_a_burst_or_between_two(processes):
    puppet = Puppet(processes, steady())
    for in_burst in [True, False]:
        collector = Collector(processes, puppet.pid, *SAMPLED, "--overhead", 10)
        while puppet.is_counting() != in_burst:
            pass
        collector.kill()
        assert not puppet.is_counting()


@pytest.mark.privileged
@pytest.mark.kernel
def test_build_with_only_notes_gives_time_by_block_and_says_that_it_has_no_counts(recorded):
    program = steady("--dbmbpf=notes")
    with recorded(program, *SAMPLED) as puppet:
        rounds = puppet.ask("rounds-for", 1000)
    assert "stream.dbmbpf" not in run("nm", program).stdout
    assert column("entries", "region") == dict.fromkeys(REGIONS, rounds * PER_ROUND)
    assert column("ticks", "region").keys() == set(REGIONS)
    assert any(block.startswith("stream") for block in column("ticks", "block"))
    if not machine.has_pmu():
        assert not column("instructions", "region")
        assert notices("time_only")


@pytest.mark.parametrize("options", [[], ["--mode", "exact"], ["--every", "10"]], ids=str)
def test_build_with_only_notes_is_refused_for_counting_before_it_runs(options):
    done = record(build("echo.c", "--dbmbpf=notes"), 0, options=options, status=1)
    assert "--dbmbpf=count" in done.stderr
    assert done.stdout == ""


@pytest.mark.privileged
def test_attach_to_a_build_with_only_notes_is_refused_for_counting(processes):
    puppet = Puppet(processes, build("puppet.c", "--dbmbpf=notes"))
    assert "--dbmbpf=count" in error_of(DBMBPF, "record", "-p", puppet.pid, "-d", 1)
    puppet.finish()


@pytest.mark.privileged
@pytest.mark.kernel
def test_software_events_are_read_per_region(recorded):
    with recorded(steady(), "-e", "page-faults", "-e", "context-switches") as puppet:
        puppet.ask("touch", 5000)
        puppet.ask("nap", 200)
        puppet.ask("work", 1)
    faults, switches = column("event_page_faults", "region"), column("event_context_switches", "region")
    runtimes_own = 20
    assert 5000 <= faults["touch"] <= 5000 + runtimes_own
    assert faults.get("nap", 0) <= runtimes_own
    assert switches["nap"] >= 190
    assert spent() == {"work": 10}


@pytest.mark.privileged
def test_hardware_event_is_refused_without_a_pmu():
    program = build("echo.c")
    if machine.has_pmu():
        pytest.skip("needs a machine without a PMU")
    done = record(program, 0, options=["-e", "cache-misses"], status=1)
    assert "cache-misses" in done.stderr
    assert "PMU" in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("options", "mention"),
    [
        ("--mode guessed", "guessed"),
        ("--every 0", "--every"),
        ("--every -3", "-3"),
        ("--every often", "often"),
        ("--every 10 --mode sampled", "--every"),
        ("--mode sampled --overhead 0", "--overhead"),
        ("--mode sampled --overhead 101", "101"),
        ("--mode sampled --overhead nan", "nan"),
        ("--mode exact --overhead 1", "--overhead"),
        ("-e no-such-event", "no-such-event"),
    ],
)
def test_bad_options_are_refused_before_the_command_runs(options, mention):
    done = record(build("echo.c"), 0, options=options.split(), status=2)
    assert mention in done.stderr
    assert done.stdout == ""
    assert not Path("dbmbpf.data").exists()
