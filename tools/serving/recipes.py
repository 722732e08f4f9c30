"""How the servers are built: by their own build files, as docs/walkthrough.md shows."""

from pathlib import Path

from benchmark.debian import unpack
from benchmark.recipe import MAKE, Compiler, Recipe
from benchmark.redis import make_redis
from benchmark.shell import BenchError, run

ADD_MARKER = r"s/^    c->cmd->proc(c);/    { DBMBPF_SCOPE(c->cmd->fullname); c->cmd->proc(c); }/"
ADD_HEADER = "1i #include <dbmbpf.h>"


def build_redis(compiler: Compiler, folder: Path) -> None:
    unpack("redis", folder)
    if "dbmbpf" in Path(compiler.cc).name:
        run(["sed", "-i", "-e", ADD_HEADER, "-e", ADD_MARKER, "src/server.c"], folder)
        if (folder / "src/server.c").read_text().count("DBMBPF_SCOPE") != 1:
            raise BenchError("this Redis dispatches its commands differently: update ADD_MARKER")
    make_redis(compiler, folder)


def build_nginx(compiler: Compiler, folder: Path) -> None:
    unpack("nginx", folder)
    run(["./configure", f"--with-cc={compiler.cc}", f"--with-cc-opt={compiler.flags}"], folder)
    run(MAKE, folder)


REDIS = Recipe("redis", build_redis, "src/redis-server")
NGINX = Recipe("nginx", build_nginx, "objs/nginx")
