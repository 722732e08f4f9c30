"""Libraries are counted from their first instruction to their last, each as itself."""

import shutil
from pathlib import Path

import pytest

from harness.commands import CLANG, DRIVERS, build, column, record, report, spent
from harness.live import Collector, Puppet, twin_addresses
from harness.scenes import assert_whole, plugin, puppet_with, spending

pytestmark = pytest.mark.modules("annotated")


@pytest.fixture(params=[DRIVERS, CLANG], ids=["annotated", "plain"])
def loader(request):
    return puppet_with("loader.c", compilers=request.param)


@pytest.fixture
def first():
    """Commands that load a library ahead of an attach, which a plain executable needs."""
    return [("load", plugin("first"))]


def spent_after_first():
    """Leaves out the constructor and destructor of `first`, which only a launch sees."""
    return {name: units for name, units in spent().items() if not name.startswith("first-")}


def lives(name, units, times=1):
    return {f"{name}-arrives": times, name: units, f"{name}-departs": 2 * times}


def spent_by_module():
    totals = {}
    for row in report("function"):
        if row["function"] == "spend":
            totals.setdefault(Path(row["module"]).name, []).append(int(row["indirect_call"]))
    return totals


def test_libraries_linked_with_the_executable(recorded):
    libraries = [plugin(name, f"-Wl,-soname,{name}.so") for name in ["unused", "used"]]
    program = puppet_with("loader.c", "-Wl,--no-as-needed,-rpath,$ORIGIN", *libraries)
    with recorded(program) as puppet:
        puppet.ask("load", "used.so")
        puppet.ask("call", 7)
        puppet.ask("work", 2)
    ends = {} if recorded.attaches else lives("unused", 0) | lives("used", 0)
    assert spent() == {name: units for name, units in ends.items() if units} | {"used": 7, "work": 20}


@pytest.mark.kernel
def test_library_is_counted_from_its_constructor_to_its_destructor(recorded, loader, first):
    later = plugin("later")
    with recorded(loader, before=first) as puppet:
        puppet.ask("call", 5)
        puppet.ask("load", later)
        puppet.ask("call", 70)
        puppet.ask("unload")
        puppet.ask("call", 300)
    assert spent_after_first() == {"first": 305} | lives("later", 70)
    assert_whole()


def test_library_called_inside_a_region_of_the_executable(recorded):
    program, later = puppet_with("loader.c"), plugin("later")
    with recorded(program) as puppet:
        puppet.ask("enter")
        puppet.ask("load", later)
        puppet.ask("call", 70)
        puppet.ask("unload")
        puppet.ask("leave")
    assert spent("region,function")["long", "spend"] == 73


@pytest.mark.slow
def test_thousands_of_reloads(recorded, loader, first):
    """More than the 1,024 modules that a process may have."""
    later = plugin("later")
    with recorded(loader, before=first) as puppet:
        assert puppet.ask("reload", f"3000 {later}")
    assert spent_after_first() == lives("later", 30_000, times=3000)
    assert_whole()


def test_another_library_at_the_same_address_is_another_module(recorded, loader, first):
    libraries = {plugin("one"): 10, plugin("two"): 200}
    with recorded(loader, before=first) as puppet:
        puppet.ask("call", 1)
        addresses = set()
        for library, units in [*libraries.items()] * 2:
            addresses.add(puppet.ask("load", library))
            puppet.ask("call", units)
            puppet.ask("unload")
    assert len(addresses) == 1
    assert spent_after_first().items() >= (lives("one", 20, times=2) | lives("two", 400, times=2)).items()
    assert spent_by_module().items() >= {"one.so": [26], "two.so": [406]}.items()


def test_another_library_at_the_same_path_is_another_module(recorded, loader, first):
    libraries = {plugin("one"): 10, plugin("two"): 200}
    with recorded(loader, before=first) as puppet:
        for library, units in libraries.items():
            puppet.ask("load", library.rename(library.with_name("same.so")))
            puppet.ask("call", units)
            puppet.ask("unload")
    assert spent_after_first() == lives("one", 10) | lives("two", 200)
    assert sorted(spent_by_module()["same.so"]) == [13, 203]


def test_two_copies_of_one_library_at_once(recorded, loader, first):
    library = plugin("twice")
    copy = shutil.copy(library, library.with_name("copy.so"))
    with recorded(loader, before=first) as puppet:
        for path, units in [(library, 10), (copy, 200)]:
            puppet.ask("load", path)
            puppet.ask("call", units)
        puppet.ask("unload")
        puppet.ask("call", 3000)
        puppet.ask("unload")
    assert spent_after_first() == lives("twice", 3210, times=2)


def test_library_without_notes_does_no_harm(recorded, loader, first):
    plain = plugin("plain", compilers=CLANG)
    with recorded(loader, before=first) as puppet:
        puppet.ask("reload", f"3 {plain}")
        puppet.ask("call", 5)
    assert spent_after_first() == {"first": 5}


@pytest.mark.parametrize("again", ["first", "other"])
@pytest.mark.parametrize("call", ["call", "call-in-resident"])
def test_last_library_goes_and_one_comes_again(recorded, loader, first, call, again):
    """In a plain executable, no runtime is left in between."""
    library = Path("first.so").resolve() if again == "first" else plugin(again)
    with recorded(loader, before=first) as puppet:
        puppet.ask(call, 5)
        for _ in range(3):
            puppet.ask("unload")
            puppet.ask("load", library)
            puppet.ask(call, 100)
    assert spent_after_first().get("first") == (305 if again == "first" else 5)
    assert spent()[again] == (305 if again == "first" else 300)
    assert spent()[f"{again}-arrives"] == (4 if again == "first" and not recorded.attaches else 3)


def test_threads_and_children_use_a_library(recorded, loader, first):
    with recorded(loader, before=first) as puppet:
        puppet.ask("call", 1)
        thread = puppet.ask("in-thread")
        puppet.ask("call", 20)
        child = puppet.ask("in-child")
        puppet.ask("call", 300)
        assert puppet.ask("leave") == 0
        puppet.ask("leave")
    by_thread = spent("region,thread")
    assert [by_thread["first", str(tid)] for tid in [puppet.pid, thread, child]] == [1, 20, 300]


def test_parent_and_child_load_different_libraries(recorded, loader, first):
    ours, theirs = plugin("ours"), plugin("theirs")
    with recorded(loader, before=first) as puppet:
        puppet.ask("call", 1)
        child = puppet.ask("in-child")
        puppet.ask("reload", f"2 {theirs}")
        assert puppet.ask("leave") == 0
        puppet.ask("reload", f"3 {ours}")
    assert spent_after_first() == {"first": 1} | lives("ours", 30, times=3) | lives("theirs", 20, times=2)
    assert spent("process")[str(child)] == 26


def test_fork_while_no_library_is_loaded(recorded, loader, first):
    later = plugin("later")
    with recorded(loader, before=first) as puppet:
        puppet.ask("call", 1)
        puppet.ask("unload")
        child = puppet.ask("in-child")
        puppet.ask("reload", f"2 {later}")
        assert puppet.ask("leave") == 0
        puppet.ask("reload", f"3 {later}")
    by_process = spent("region,process")
    assert [by_process["later", str(pid)] for pid in [puppet.pid, child]] == [30, 20]


@pytest.mark.privileged
@pytest.mark.parametrize("ending", [Collector.stop, Collector.kill], ids=["detached", "killed"])
def test_later_library_is_dormant_afterwards_and_can_be_counted_again(processes, loader, first, ending):
    later = plugin("later")
    puppet = Puppet(processes, loader, module=later)
    puppet.ask(*first[0])
    collector = Collector(processes, puppet.pid)
    puppet.ask("load", later)
    assert puppet.is_counting("call")
    ending(collector)
    assert not puppet.is_counting("call")
    puppet.ask("unload")
    puppet.ask("load", later)
    assert not puppet.is_counting("call")
    with Collector(processes, puppet.pid):
        assert puppet.ask("call", 7) in twin_addresses(later)
    puppet.finish()
    assert spent() == {"later": 7}


def test_static_functions_of_one_name_are_rows_apart():
    other = spending("other.c", "void other(void) { spend(opaque(20)); }")
    main = spending("main.c", "void other(void);", "int main(void) { spend(opaque(1)); other(); }")
    record(build(main, "-O2", other))
    assert sorted(spent_by_module()["program"]) == [1, 20]
    assert len({row["address"] for row in report("function") if row["function"] == "spend"}) == 2
    assert column("calls", "function")["spend"] == 2
