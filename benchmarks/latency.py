"""Cold start, warm and tail latency, and leaks: twinrank beside LangChain and bare boto3.

    make test-build && .venv/bin/python -m benchmarks.latency [cold] [warm] [tail] [soak]

Every contender is precompiled and runs under awslambdaric on Lambda's Python, against the same
loopback stand-ins, and is timed from outside. The delays are assumed figures. It needs Linux's /proc.
"""

import argparse
import multiprocessing
import platform
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from benchmarks import latency_backends as backends
from standins.runtime import BUILD, LAMBDA_PYTHON, ROOT, Runtime

OURS, FLOOR = "twinrank", "bare boto3"
HANDLERS = {
    "LangChain, sync": "latency_peer.sync_handler",
    "LangChain, async": "latency_peer.async_handler",
    FLOOR: "latency_floor.handler",
}
PEERS = [name for name in HANDLERS if name != FLOOR]
PEER_FOLDER = ROOT / ".local/latency-peer"
WARM_UP = 10


class Bench:
    def __init__(self, options: argparse.Namespace, process: ProcessPoolExecutor) -> None:
        self.options = options
        self._process = process
        self._environment = self.remotely(backends.start, options.chunks)
        self._queries = backends.texts(6, seed=2)
        self._peers = PEERS  # `warm` narrows them to the faster

    def remotely(self, function, *args, **options):
        return self._process.submit(function, *args, **options).result()

    def runtime(self, name: str) -> Runtime:
        python, build = self.options.python, self.options.build
        if name == OURS:
            return Runtime(
                python, [build / "SearchFunction", build / "SharedLayer/python"], self._environment
            )
        return Runtime(python, [PEER_FOLDER], self._environment, HANDLERS[name])

    def fresh(self, count: int) -> list[str]:
        return list(islice(self._queries, count))

    def cold(self) -> Iterator[list]:
        """Cold start to the first reply, with no delays: the median, taking turns."""
        self.remotely(backends.behave)
        samples = {name: [] for name in (OURS, *HANDLERS)}
        for query in self.fresh(self.options.starts):
            for name, taken in samples.items():
                start = time.perf_counter()
                with self.runtime(name) as function:
                    search(function, query)
                    ms = (time.perf_counter() - start) * 1000
                    taken.append((ms, cpu_ms(function), status(function, "VmHWM") / 1024))
        medians = {
            name: [*map(statistics.median, zip(*taken, strict=True))] for name, taken in samples.items()
        }
        peer = min(medians[name][0] for name in PEERS)
        yield ["", "ms", "CPU ms", "Peak MB", "Times faster than LangChain"]
        for name, figures in medians.items():
            yield [name, *figures, f"{peer / figures[0]:.2f}"]

    def warm(self) -> Iterator[list]:
        """Warm, one request at a time, with the delays."""
        self.remotely(backends.behave, delays=True)
        yield ["", "p50 ms", "CPU ms a search", "p50 ms of a repeated query"]
        p50, queries = {}, self.fresh(WARM_UP + self.options.requests)
        for name in (OURS, *HANDLERS):
            with self.runtime(name) as function:
                timed(function, queries[:WARM_UP])
                before = cpu_ms(function)
                p50[name] = statistics.median(timed(function, queries[WARM_UP:]))
                cpu = (cpu_ms(function) - before) / self.options.requests
                repeated = statistics.median(timed(function, queries[-1:] * WARM_UP))
            yield [name, f"{p50[name]:.1f}", f"{cpu:.1f}", f"{repeated:.1f}"]
        self._peers = [min(PEERS, key=p50.get)]

    def tail(self) -> Iterator[list]:
        """Warm, with the delays, when 2% of each service's calls take 10 times as long."""
        yield ["", "Requests", "p50 ms", "p99 ms", "Calls a search", "Over the calls of a first search"]
        count, lanes = self.options.tail_requests, self.options.environments
        queries = self.fresh(count)
        for name in (OURS, *self._peers):
            with ExitStack() as stack, ThreadPoolExecutor(lanes) as threads:
                functions = [stack.enter_context(self.runtime(name)) for _ in range(lanes)]
                self.remotely(backends.behave, delays=True)
                # A first search has no history to hedge by, so it makes only the calls that it needs.
                before = self.remotely(backends.calls)
                list(threads.map(search, functions, self.fresh(lanes)))
                needed = (self.remotely(backends.calls) - before) / lanes
                list(threads.map(timed, functions, [self.fresh(WARM_UP)] * lanes))
                self.remotely(backends.behave, delays=True, slow_share=0.02)
                before = self.remotely(backends.calls)
                shares = threads.map(timed, functions, [queries[lane::lanes] for lane in range(lanes)])
                cuts = statistics.quantiles(
                    [ms for share in shares for ms in share], n=100, method="inclusive"
                )
                made = (self.remotely(backends.calls) - before) / count
            yield [name, count, cuts[49], cuts[98], f"{made:.2f}", f"{made / needed - 1:+.1%}"]

    def soak(self) -> Iterator[list]:
        """One twinrank environment, with no delays, while one call in 200 to each service hangs."""
        yield ["Searches", "Resident MB", "Threads", "Open files and sockets"]
        with self.runtime(OURS) as function:
            self.remotely(backends.behave)
            timed(function, self.fresh(2 * WARM_UP))
            self.remotely(backends.behave, fault="hang", every=200)
            step = self.options.searches // 5
            for done in range(step, 5 * step + 1, step):
                timed(function, self.fresh(step), whole=False)
                time.sleep(3.5)  # past the deadline of any call that was left hanging
                files = len(list(Path(f"/proc/{function.pid}/fd").iterdir()))
                yield [done, f"{status(function, 'VmRSS') / 1024:.1f}", status(function, "Threads"), files]


def search(function: Runtime, query: str, whole: bool = True) -> float:
    """The milliseconds of one search. A failed or degraded one would be fast for the wrong reason."""
    start = time.perf_counter()
    outcome = function.invoke({"query": query})
    ms = (time.perf_counter() - start) * 1000
    if whole and (outcome.failed or outcome.body.get("degraded") or len(outcome.body["hits"]) != 10):
        sys.exit(f"A search went wrong: {str(outcome.body)[-2000:]}")
    return ms


def timed(function: Runtime, queries: list[str], whole: bool = True) -> list[float]:
    return [search(function, query, whole) for query in queries]


def status(function: Runtime, field: str) -> int:
    lines = Path(f"/proc/{function.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def cpu_ms(function: Runtime) -> float:
    user, system = Path(f"/proc/{function.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) * 10.0


def build_peer(python: Path) -> None:
    if not (PEER_FOLDER / "langchain_aws").exists():
        print("Installing the peer...", file=sys.stderr)
        pip = [python, "-m", "pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt"]
        subprocess.run([*pip, "--target", PEER_FOLDER, "langchain-aws", "langchain-classic"], check=True)
    for name in ("latency_peer.py", "latency_floor.py"):
        shutil.copy(ROOT / "benchmarks" / name, PEER_FOLDER)
    subprocess.run([python, "-m", "compileall", "-q", PEER_FOLDER], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="cold, warm, tail (the default three), soak")
    for name, default, meaning in (
        ("chunks", 1000, "in each index"),
        ("starts", 7, "cold starts of each contender"),
        ("requests", 50, "for the warm p50"),
        ("tail-requests", 2000, "for the p99"),
        ("environments", 5, "that share the tail requests, each serving one at a time"),
        ("searches", 20_000, "in the soak"),
    ):
        parser.add_argument(f"--{name}", type=int, default=default, help=f"{meaning} ({default})")
    parser.add_argument("--build", type=Path, default=BUILD, help="what `sam build` made")
    parser.add_argument("--python", type=Path, default=LAMBDA_PYTHON, help="Python 3.13 with awslambdaric")
    options = parser.parse_args()
    if unknown := set(options.parts) - {"cold", "warm", "tail", "soak"}:
        parser.error(f"unknown part: {', '.join(unknown)}")
    if not (options.python.exists() and (options.build / "SharedLayer").exists()):
        parser.error("there is no build: run `make test-build` first")
    options.build = options.build.resolve()
    if options.parts != ["soak"]:
        build_peer(options.python)

    delays = ", ".join(f"{name} {seconds * 1000:.0f} ms" for name, seconds in backends.DELAYS.items())
    print(f"{multiprocessing.cpu_count()} cores, {platform.machine()}. Assumed delays: {delays}.")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        bench = Bench(options, process)
        for part in (getattr(bench, name) for name in options.parts or ("cold", "warm", "tail")):
            print(f"\n{part.__doc__}\n")
            for position, row in enumerate(part()):
                cells = (f"{cell:.0f}" if isinstance(cell, float) else str(cell) for cell in row)
                print(f"| {' | '.join(cells)} |", flush=True)
                if position == 0:
                    print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
