"""Programs with runtimes of their own: Go, Rust, and JIT compilers."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import machine
from harness.commands import PROGRAMS, column, compile_to, run
from harness.scenarios import assert_escaped, play
from harness.scenes import assert_whole

GO = shutil.which("go") or "/usr/lib/go-1.19/bin/go"


@pytest.mark.slow
def test_go():
    machine.need("Go", GO, "version")
    source = PROGRAMS / "translated/goroutines.go"
    run(GO, "build", "-o", "program", source, env={**os.environ, "GOCACHE": str(Path("go").resolve())})
    play("./program")
    assert_whole()
    assert column("instructions", "function")["main.depth"] > 495_000


def test_rust():
    machine.need("Rust", "rustc", "--version")
    program = compile_to("program", shutil.which("rustc"), PROGRAMS / "translated/panics.rs", "-O")
    play(program)
    assert_whole()
    assert "has overflowed its stack" in play(program, "overflow", status=-signal.SIGABRT).stderr
    assert_whole()


@pytest.mark.slow
def test_node():
    machine.need("Node.js", "node", "--version")
    play("node", "-e", "let sum = 0; for (let i = 0; i < 1e7; i++) sum += i % 7; console.log(sum)")
    assert_escaped("")


def test_java():
    machine.need("Java", "java", "--version")
    play("java", "--version")
    assert_escaped("in no file")
