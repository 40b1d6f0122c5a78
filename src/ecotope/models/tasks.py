"""Independent tasks on threads, with progress and a prompt stop on Ctrl-C."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

T = TypeVar("T")
_current = threading.local()


class _Stopped(Exception):
    """Ends a task whose caller has failed or been interrupted."""


def checkpoint(done: float = 0.0) -> None:
    """Report a further fraction of the running task as done, and stop here if the caller has."""
    if report := getattr(_current, "report", None):
        report(done)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread: its own threads would fight ours, and their number changes its rounding."""
    with _libraries().limit(limits=1):
        yield


@dataclass(frozen=True)
class Workers:
    """Where tasks run: `n_jobs` threads, or every core for None or -1."""

    n_jobs: int | None = None

    @property
    def n_threads(self) -> int:
        if self.n_jobs is not None and self.n_jobs > 0:
            return self.n_jobs
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

    def map(self, task: Callable[[Any], T], items: Iterable[Any], label: str | None = None) -> list[T]:
        """Results in the order of `items`. With a `label`, a progress bar appears after two seconds."""
        items = list(items)
        if getattr(_current, "report", None):  # Already on a worker thread.
            return [task(item) for item in items]
        stop = threading.Event()
        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        bar = tqdm(total=len(items), desc=label, disable=label is None, delay=2, leave=False, bar_format=layout)

        def run(item: Any) -> T:
            left = 1.0

            def report(done: float) -> None:
                nonlocal left
                if stop.is_set():
                    raise _Stopped
                done = min(done, left)
                left -= done
                bar.update(max(0.0, min(done, len(items) - bar.n - 1e-6)))

            _current.report = report
            report(0.0)
            result = task(item)
            report(1.0)
            return result

        with bar, serial_blas(), ThreadPoolExecutor(self.n_threads) as pool:
            try:
                futures = [pool.submit(run, item) for item in items]
                pending = set(futures)
                while pending:  # Waking now and then lets Ctrl-C through on every platform.
                    done, pending = wait(pending, 0.1, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                return [future.result() for future in futures]
            finally:
                stop.set()
