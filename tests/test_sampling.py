"""`--every`, sampled mode and events: what must hold wherever the samples fall.

How accurate the estimates are is left to unit/test_coverage.c and tools/bench. A test of the runtime's random
choices fails by chance less than once in a million runs.
"""

import math
from pathlib import Path

import pytest

from harness import machine
from harness.commands import DBMBPF, build, column, document, error_of, launcher, record, run, spent
from harness.live import Collector, Puppet, doubling, stopped
from harness.recordings import query
from harness.scenes import column_so_far, notices, puppet_with

pytestmark = pytest.mark.modules("annotated")

SIGMAS = 5  # a normal variable is further than this from its mean less than once in a million
SAMPLED = ["--mode", "sampled"]
REGIONS = ["request", "compute", "stream"]
PER_ROUND = 7
ROUNDS_AT_ONCE = 500


def sampled_puppet(*flags, **options):
    return puppet_with("sampled_work.c", *flags, **options)


def rows(by="region"):
    return {row[by]: row for row in document("report", "--by", by)["rows"]}


def exact_rows(processes, program, *commands):
    """Makes dbmbpf.data anew, from an exact launch."""
    puppet = Puppet(processes, program, launcher())
    for command in commands:
        puppet.ask(*command)
    puppet.finish()
    return rows()


def executions_counted():
    """A set of samples has only counted entries. Any other set says how many of its entries were."""
    [(executions,)] = query("SELECT sum(iif(sample, entries, counted_entries)) FROM sets")
    return executions


def assert_estimates_equal_the_truth(processes, program, entries):
    """All executions of the region "look" are alike, so any sample of them scales to the true figures."""
    estimate = rows()["look"]
    one_execution = exact_rows(processes, program, ("where",))["look"]
    assert (estimate["entries"], estimate["basis"], estimate["exact"]) == (entries, "estimated", False)
    for figure in ["instructions", "bytes"]:
        assert estimate[figure] == entries * one_execution[figure]
        assert estimate[f"{figure}_error"] is not None


def test_every_counts_the_first_execution_and_every_entry(recorded):
    with recorded(puppet_with("names.c"), "--every", 1_000_000) as puppet:
        puppet.ask("many", 50)
    assert spent() == {f"name-{number}": 10 for number in range(50)}
    assert set(column("entries", "region").values()) == {1}


@pytest.mark.kernel
def test_every_scales_by_the_exact_number_of_entries(recorded):
    with recorded(sampled_puppet(), "--every", 50) as puppet:
        puppet.ask("work", 12_345)
    work = rows()["work"]
    assert (work["entries"], work["basis"], work["exact"]) == (12_345, "estimated", False)
    assert work["indirect_call"] == 123_450
    assert "95%" in notices("estimated")


def test_every_leaves_the_other_executions_dormant(recorded, processes):
    program, trials, chance = sampled_puppet(), 2000, 1 / 10
    with recorded(program, "--every", 10) as puppet:
        counted = sum(puppet.is_counting() for _ in range(trials))
    assert abs(counted - trials * chance) < SIGMAS * math.sqrt(trials * chance * (1 - chance)) + 1
    assert executions_counted() == counted
    assert_estimates_equal_the_truth(processes, program, trials)


def test_every_one_is_exact(recorded):
    with recorded(sampled_puppet(), "--every", 1) as puppet:
        truth = puppet.ask("vary", "uneven")
    assert spent() == {"uneven": truth}
    assert rows()["uneven"]["counted_exactly"]


@pytest.mark.parametrize(("every", "period"), [(2, 2), (8, 8), (10, 5), (16, 64), (7, 7)])
def test_every_does_not_fall_in_step_with_periodic_work(recorded, every, period):
    periods = 50_000
    with recorded(sampled_puppet(), "--every", every) as puppet:
        puppet.ask("beat", f"{periods} {period}")
    entries, heavy = periods * period, 1 / period
    sigma = entries * 100 * math.sqrt(heavy * (1 - heavy) * every / entries)
    assert spent()["beat"] == pytest.approx(entries + 100 * periods, abs=SIGMAS * sigma)


def test_every_with_nested_regions_threads_and_children(recorded):
    """Each region's own part is the same every time, so the estimates have no error."""
    with recorded(sampled_puppet(), "--every", 10) as puppet:
        puppet.ask("enter")
        puppet.ask("work", 1000)
        puppet.ask("work-in-new-thread", 2000)
        puppet.ask("work-in-child", 4000)
        puppet.ask("spend", 5)
        puppet.ask("leave")
    assert spent() == {"work": 70_000, "long": 70_005}


@pytest.mark.privileged
def test_sampled_mode_counts_the_executions_in_bursts_and_scales_them_by_entries(recorded, processes):
    """The puppet runs only while the collector is stopped, so no burst begins or ends inside an execution."""
    program, batch, answers = sampled_puppet(), 50, []
    # With so many samples, scaling by entries is far more certain than scaling by time, and so is chosen.
    least_in_bursts, least_outside = 1000, 200
    with recorded(program, *SAMPLED, "--overhead", 20) as puppet:
        answers.append(puppet.is_counting())  # the first marker may wait for the collector
        while sum(answers) < least_in_bursts or answers.count(False) < least_outside or not has_error("look"):
            with stopped(recorded.collector):
                answers += [puppet.is_counting() for _ in range(batch)]
    facts = document("report")["recording"]
    assert (facts["mode"], facts["exact"], facts["budget"]) == ("sampled", False, 0.2)
    assert 0 < facts["burst_share"] < 1
    assert executions_counted() == sum(answers)
    assert_estimates_equal_the_truth(processes, program, len(answers))


def has_error(region):
    return region in column_so_far("instructions_error")


@pytest.mark.privileged
@pytest.mark.kernel
def test_sampled_mode_has_bursts_ticks_and_exact_entries(recorded):
    def has_samples_everywhere():
        return (
            column_so_far("self_indirect_call").keys() == {"compute"}
            and "stream" in column_so_far("instructions", "function")
            and "stream" in column_so_far("ticks", "function")
        )

    with recorded(sampled_puppet(), *SAMPLED, "--overhead", 20) as puppet:
        puppet.ask("enter")
        rounds = ROUNDS_AT_ONCE * puppet.repeat_until(has_samples_everywhere, "rounds", ROUNDS_AT_ONCE)
        puppet.ask("leave")
    assert column("entries", "region") == {"long": 1} | dict.fromkeys(REGIONS, rounds * PER_ROUND)
    assert {rows()[name]["basis"] for name in REGIONS} == {"estimated"}
    assert spent().keys() == {"long", "request", "compute"}
    assert has_samples_everywhere()


@pytest.mark.privileged
def test_process_without_markers_is_estimated_whole(processes):
    puppet = Puppet(processes, build("puppet.c", "-O2", "-DUNMARKED"))
    with Collector(processes, puppet.pid, *SAMPLED):
        puppet.repeat_until(lambda: column_so_far("indirect_call"), "work", 1_000_000)
    assert document("report")["recording"]["budget"] == 0.01
    assert {name: row["basis"] for name, row in rows().items()} == {"(all)": "estimated"}
    assert spent("function") == {"spend": pytest.approx(spent()["(all)"], abs=1)}


@pytest.mark.privileged
def test_estimate_by_time_comes_near_the_truth(processes):
    """A busy machine may spoil a short run, so this tries longer ones. A wrong scale fails them all."""
    puppet = Puppet(processes, build("puppet.c", "-O2", "-DUNMARKED"))
    for entries in doubling(20_000_000):
        with Collector(processes, puppet.pid, *SAMPLED, "--overhead", 5):
            puppet.ask("work", entries)
        if spent().get("(all)") == pytest.approx(10 * entries, rel=0.4):
            break


@pytest.mark.privileged
def test_a_larger_budget_gives_more_time_in_bursts(processes):
    """As above, it tries longer runs until chance has averaged out."""
    puppet = Puppet(processes, sampled_puppet())

    def burst_share(percent, seconds):
        run(DBMBPF, "record", *SAMPLED, "--overhead", percent, "-d", seconds, "-p", puppet.pid)
        return document("report")["recording"]["burst_share"]

    for seconds in doubling(0.5):
        if 0 < 4 * burst_share(0.5, seconds) < burst_share(20, seconds):
            break


def await_burst(puppet, is_on):
    while puppet.is_counting() != is_on:
        pass


@pytest.mark.privileged
def test_a_small_budget_keeps_bursts_far_apart(processes):
    """A busy machine can only delay a burst or hide it from the puppet, so the bound holds there too."""
    budget, bursts = 0.002, 6
    shortest_burst_ns, twin_slowdown = 2e6, 0.17  # as burst_timer.c plans them
    puppet = Puppet(processes, sampled_puppet())
    with Collector(processes, puppet.pid, *SAMPLED, "--overhead", 100 * budget):
        for _ in range(bursts):
            await_burst(puppet, True)
            await_burst(puppet, False)
    facts = document("report")["recording"]
    assert facts["budget"] == pytest.approx(budget)
    # Each burst lies somewhere in a period of its own, so only those between the first and last are whole.
    assert facts["duration_ns"] >= (bursts - 2) * shortest_burst_ns * twin_slowdown / budget


@pytest.mark.privileged
def test_killed_in_a_burst_or_between_two(processes):
    puppet = Puppet(processes, sampled_puppet())
    for in_burst in [True, False]:
        collector = Collector(processes, puppet.pid, *SAMPLED, "--overhead", 10)
        await_burst(puppet, in_burst)
        collector.kill()
        assert not puppet.is_counting()


@pytest.mark.privileged
@pytest.mark.kernel
def test_build_with_only_notes_gives_time_by_block_and_says_that_it_has_no_counts(recorded):
    program = sampled_puppet("--dbmbpf=notes")

    def has_ticks_everywhere():
        blocks = column_so_far("ticks", "block")
        return column_so_far("ticks").keys() == set(REGIONS) and any("stream" in block for block in blocks)

    with recorded(program, *SAMPLED) as puppet:
        rounds = ROUNDS_AT_ONCE * puppet.repeat_until(has_ticks_everywhere, "rounds", ROUNDS_AT_ONCE)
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
    with recorded(sampled_puppet(), "-e", "page-faults", "-e", "context-switches") as puppet:
        puppet.ask("touch", 5000)
        puppet.ask("nap", 200)
        puppet.ask("work", 1)
    faults, switches = column("event_page_faults", "region"), column("event_context_switches", "region")
    runtimes_own = 20
    assert 5000 <= faults["touch"] <= 5000 + runtimes_own
    assert faults.get("nap", 0) <= runtimes_own
    assert switches["nap"] >= 200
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
