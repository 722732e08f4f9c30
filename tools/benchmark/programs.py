"""The programs measured. To add one, say how it is built and run, and give it a line in PROGRAMS."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from benchmark.cache import cached, fingerprint
from benchmark.recipe import Compiler, Package, Program, Sources
from benchmark.redis import build_repeatable_redis
from benchmark.shell import HERE, WORK, Command
from benchmark.tools import tool

__all__ = ["Compiler", "Program"]

WORKLOADS = HERE / "workloads"
LINK = "$CC $BUILT/*/*.o"


def script(name: str) -> Path:
    """A copy whose path tells its contents and not the checkout, since the counts depend on both."""
    wanted = fingerprint(WORKLOADS / name)
    folder = WORK / "scripts" / wanted[:16]
    return cached(folder, wanted, lambda folder: shutil.copy(WORKLOADS / name, folder)) / name


def rounds_only(rounds: int) -> Command:
    return [str(rounds)]


def kernel(file_name: str, rounds: int, flags: str = "", call_heavy: bool = False) -> Program:
    name, suffix = file_name.split(".")
    link = f"{'$CXX' if suffix == 'cpp' else '$CC'} {flags} $BUILT/own/*.o"
    sources = Sources(f"kernels/{file_name}", flags=flags)
    return Program(name, sources, name, rounds_only, rounds, link, call_heavy=call_heavy)


LUA = Program(
    "lua",
    Sources(
        # Debian's patches need this header, which its packaging provides.
        package=Package(
            "lua5.4",
            """rm src/luac.c; echo '#define DEB_HOST_MULTIARCH "none"' >src/lua5.4-deb-multiarch.h""",
        ),
        patterns="src/*.c",
        # Lua takes its hash seed and sort pivots from the clock, and caches strings by their addresses.
        flags="-std=gnu99 -DLUA_COMPAT_5_3 -DLUA_USE_LINUX "
        "-Dluai_makeseed(L)=1 -Dl_randomizePivot()=1 -DSTRCACHE_N=1 -DSTRCACHE_M=2",
    ),
    "lua",
    lambda rounds: [script("lua.lua"), str(rounds)],
    rounds=20,
    link=f"{LINK} -Wl,-E -lm",
    call_heavy=True,
    tolerance=0.001,
)

SQLITE_PACKAGE = Package("sqlite3", "./configure --disable-tcl --disable-readline; make sqlite3.c shell.c")
SQLITE_SOURCES = Sources(
    package=SQLITE_PACKAGE,
    patterns="sqlite3.c shell.c",
    flags="-I. -D_HAVE_SQLITE_CONFIG_H -DNDEBUG -DSQLITE_ENABLE_MATH_FUNCTIONS",
)
SQLITE = Program(
    "sqlite",
    SQLITE_SOURCES,
    "sqlite3",
    lambda rounds: [
        *["-batch", "-bail", "-init", os.devnull, ":memory:"],
        *[f".read '{script('sqlite.sql')}'"] * rounds,
    ],
    rounds=12,
    link=f"{LINK} -lm",
    call_heavy=True,
    tolerance=0.001,
)

ZLIB = Program(
    "zlib",
    Sources(
        "workloads/zlib.c",
        Package("zlib", "./configure --static"),
        patterns="*.c",
        flags="-I. -D_LARGEFILE64_SOURCE -DHAVE_HIDDEN",
    ),
    "zlib",
    rounds_only,
    rounds=16,
    link=LINK,
)

# All that depends on the clock is turned off, but for the housekeeping once a second.
REDIS_SETTINGS = {
    "port": "0",
    "unixsocket": "socket",
    "save": "",
    "logfile": os.devnull,
    "hz": "1",
    "dynamic-hz": "no",
    "activerehashing": "no",
    "latency-tracking": "no",
    "slowlog-log-slower-than": "-1",
    "set-proc-title": "no",
}
REDIS = Program(
    "redis",
    build_repeatable_redis,
    "redis-server",
    lambda _rounds: [word for name, value in REDIS_SETTINGS.items() for word in (f"--{name}", value)],
    rounds=24,
    link="$CC -rdynamic $BUILT/src/*.o $BUILT/deps/*/*.a $BUILT/deps/lua/src/*.a -lm",
    launcher=lambda rounds: [tool("redis_client"), str(rounds)],
    call_heavy=True,
    tolerance=0.002,
)

EXPAT = Program(
    "expat",
    Sources(
        "workloads/expat.c",
        # Debian's patches test the value of XML_DTD, and CMake gives it none.
        Package("expat", "cmake -S expat -B configured; sed -i 's/define XML_DTD$/& 1/' configured/*.h"),
        patterns="expat/lib/xmlparse.c expat/lib/xmlrole.c expat/lib/xmltok.c",
        flags="-Iconfigured -Iexpat/lib",
        package_flags="-fPIC -DNDEBUG -fno-strict-aliasing -fvisibility=hidden -DXML_ENABLE_VISIBILITY=1",
    ),
    "expat",
    rounds_only,
    rounds=40,
    link="$CC -shared $BUILT/package/*.o -o libexpat.so; $CC $BUILT/own/*.o -L. -lexpat -Wl,-rpath,'$ORIGIN'",
    library="libexpat.so",
    call_heavy=True,
)


def openmp(name: str, threads: int) -> Program:
    settings: Command = ["env", f"OMP_NUM_THREADS={threads}", "OMP_WAIT_POLICY=passive"]
    program = kernel("openmp.c", rounds=28, flags="-fopenmp")
    return replace(program, name=name, threads=threads, launcher=lambda _rounds: settings)


OPENMP = openmp("openmp", threads=2)
ONE_THREAD = openmp("openmp-1", threads=1)
"""To compare with OPENMP; it is in no mean."""

MAWK = Program(
    "mawk",
    Sources(
        package=Package(
            "mawk",
            "./configure; make scancode.c; mkdir parts; "
            "mv rexp*.c regexp_system.c makescan.c fpe_check.c trace.c parts",
        ),
        patterns="*.c",
        flags="-I. -Iparts -DHAVE_CONFIG_H -D_DEFAULT_SOURCE",
    ),
    "mawk",
    lambda rounds: ["-f", script("mawk.awk"), str(rounds)],
    rounds=30,
    link=f"{LINK} -lm",
    call_heavy=True,
    tolerance=0.001,
)

JPEG = Program(
    "jpeg",
    Sources(
        "workloads/jpeg.c",
        Package(
            "libjpeg-turbo",
            "cmake -B configured -DWITH_SIMD=OFF; rm *-tj.c jpegtran.c jcstest.c; mkdir parts; "
            "mv j*ext.c j*565.c jstdhuff.c parts",
        ),
        patterns="j*.c",
        flags="-I. -Iconfigured -Iparts",
    ),
    "jpeg",
    rounds_only,
    rounds=30,
    link=LINK,
)

PROGRAMS = [
    SQLITE,  # first, as it takes longest to compile
    LUA,
    ZLIB,
    REDIS,
    EXPAT,
    kernel("matmul.c", rounds=40),
    kernel("stencil.c", rounds=44),
    kernel("graph.c", rounds=28),
    kernel("virtual.cpp", rounds=30, call_heavy=True),
    OPENMP,
]
HELD_OUT = [MAWK, JPEG]
"""Nothing is tuned on these, so they show whether the tuning carries over."""
