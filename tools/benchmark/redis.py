"""How Redis is built, here and for tools/services."""

from pathlib import Path

from benchmark.debian import unpack
from benchmark.recipe import MAKE, Compiler
from benchmark.shell import BenchError, run

RANDOM_SEED = "getRandomBytes(hashseed,sizeof(hashseed));"


def make_redis(compiler: Compiler, folder: Path, *settings: str) -> None:
    run([*MAKE, f"CC={compiler.cc}", "MALLOC=libc", "USE_SYSTEMD=no", *settings, "redis-server"], folder)


def build_repeatable_redis(compiler: Compiler, folder: Path) -> None:
    """Without markers or -g, and with the same hash tables in every run."""
    unpack("redis", folder)
    server = folder / "src/server.c"
    if RANDOM_SEED not in server.read_text():
        raise BenchError("this Redis seeds its hashes differently: update RANDOM_SEED")
    fixed = "memset(hashseed,1,sizeof(hashseed)); srand(1); srandom(1); init_genrand64(1);"
    server.write_text(server.read_text().replace(RANDOM_SEED, fixed))
    flags = [f"CFLAGS={compiler.flags}", f"LDFLAGS={compiler.flags}"]
    make_redis(compiler, folder, *flags, "DEBUG=", "DEBUG_FLAGS=")
