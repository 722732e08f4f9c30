"""A program with hundreds of libraries passes no limit of the collector, however busy the machine is."""

import os
import shutil
import signal
import time

from harness.commands import DBMBPF, build, record, run, spent
from harness.live import Puppet, wait_until
from harness.scenes import assert_whole, plugin, puppet_with, so_far, spending

THREADS = 64


def loading(libraries, *lines):
    """Its load_all() opens so many copies of a library."""
    library = plugin("first")
    for number in range(libraries):
        shutil.copy(library, f"copy{number}.so")
    source = spending(
        "many.c",
        "#include <dlfcn.h>",
        "#include <pthread.h>",
        "#include <stdio.h>",
        "#include <stdlib.h>",
        f"enum {{ THREADS = {THREADS} }};",
        "static pthread_t threads[THREADS];",
        "static void load_all(void) {",
        f"    for (int i = 0; i < {libraries}; i++) {{",
        '        char path[32]; snprintf(path, sizeof path, "./copy%d.so", i);',
        "        if (!dlopen(path, RTLD_NOW)) abort();",
        "    }",
        "}",
        *lines,
    )
    return build(source, "-O2")


def test_threads_get_room_while_the_libraries_are_opened_and_all_their_sets_are_read():
    program = loading(
        900,
        "static pthread_barrier_t barrier;",
        "static void *enter_all(void *nothing) {",
        "    for (int i = 0; i < 220; i++) {",
        '        char name[16]; snprintf(name, sizeof name, "r%d", i);',
        "        DBMBPF_BEGIN(name); spend(3); DBMBPF_END(name);",
        "    }",
        "    pthread_barrier_wait(&barrier); return nothing;",
        "}",
        "int main(void) {",
        "    load_all(); pthread_barrier_init(&barrier, NULL, THREADS);",
        "    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, enter_all, NULL);",
        "    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);",
        "}",
    )
    record(program)
    assert_whole()
    assert {units for region, units in spent().items() if region.startswith("r")} == {3 * THREADS}


def test_time_that_workers_wait_for_a_processor_costs_no_library(processes):
    first, second = plugin("first"), plugin("second")
    puppet = Puppet(processes, puppet_with("loader.c"), [DBMBPF, "record", "--"])
    puppet.ask("work", 1)
    wait_until(lambda: "work" in so_far(), puppet.process)
    server = int(run("pgrep", "--oldest", "--pgroup", puppet.process.pid, "--exact", "dbmbpf-worker").stdout)
    os.kill(server, signal.SIGSTOP)
    puppet.ask("load", first)
    puppet.ask("call", 20)
    time.sleep(5.5)  # more than a process may spend on opening files
    os.kill(server, signal.SIGCONT)
    puppet.ask("load", second)
    puppet.ask("call", 300)
    puppet.finish()
    assert (spent()["first"], spent()["second"]) == (20, 300)
    assert_whole()
