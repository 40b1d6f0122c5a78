"""What the benchmarks share: the public cases, timers and the table of results."""

import importlib.util
import multiprocessing
import os
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

SHARED = Path(os.environ.get("ECOTOPE_SHARED", Path(__file__).parents[2] / "shared"))
PEERS = Path(__file__).parent / "peers"
SEEDS = range(100, 105)  # Defaults were chosen on seeds below 100.

if not (SHARED / "cases.py").exists():
    sys.exit(f"The benchmarks need cases.py and data/ in {SHARED}. Set ECOTOPE_SHARED to their folder.")
_spec = importlib.util.spec_from_file_location("cases", SHARED / "cases.py")
cases = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(cases)
warnings.simplefilter("ignore")


def timed(function, *args, **kwargs):
    """Seconds on the clock."""
    start = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start


def show(name, values, unit=""):
    """Print the mean of some measurements, and their range."""
    values = np.atleast_1d(np.asarray(values, float))
    spread = f"  ({values.min():.4g} to {values.max():.4g}, n={len(values)})" if len(values) > 1 else ""
    print(f"{name:<66}{values.mean():10.4g} {unit}{spread}", flush=True)


def peak():
    """The process's peak memory so far, in GB (on Linux)."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e9


def _with_peak(function, args):
    return function(*args), peak()


def in_new_process(function, *args):
    """The function's result, and the whole process's peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, args).result()


def main(*parts):
    """Run the parts that the command line names, or all of them."""
    by_name = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"Unknown part {unknown}. The parts are: {', '.join(by_name)}.")
    for name in sys.argv[1:] or by_name:
        print(f"\n# {name}", flush=True)
        by_name[name]()
