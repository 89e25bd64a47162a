"""Runs the flaw analysis of a large scan on all cores."""

import gc
import signal
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

from vulnscan.index_cache import IndexCache
from vulnscan.sources.provider import SourceProvider

if TYPE_CHECKING:
    from concurrent.futures import Future

    from vulnscan.pipeline.analysis_cache import CachingFlawFinder
    from vulnscan.rules.flaws import FileAnalysis

# In bytes of source. Less than this per worker takes about as long as starting the worker.
_MIN_SIZE_PER_WORKER = 300_000
_MAX_BATCH_SIZE = 1_000_000
_MIN_BATCHES_PER_WORKER = 4
# Bounds memory when the model is slower. loky queues no more than this, and raises if it is stopped with a backlog.
_PENDING_BATCHES_PER_WORKER = 2
_WORKER_IDLE_TIMEOUT_SECONDS = 60  # ends the workers of a killed scan

type FinderFactory = Callable[[SourceProvider], CachingFlawFinder]
_worker_finder: "CachingFlawFinder"
_worker_index_cache: IndexCache


@dataclass(frozen=True, slots=True)
class AnalysisJob:
    path: str
    size: int
    function_names: frozenset[str] | None = None  # None for all


def split_into_batches[Item](items: Iterable[Item], get_size: Callable[[Item], int], size: int) -> Iterator[list[Item]]:
    """Contiguous batches, each closed once it reaches `size`."""
    batch: list[Item] = []
    total = 0
    for item in items:
        batch.append(item)
        total += get_size(item)
        if total >= size:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def choose_worker_count(jobs: Sequence[AnalysisJob]) -> int:
    useful_count = min(len(jobs), sum(job.size for job in jobs) // _MIN_SIZE_PER_WORKER)
    if useful_count < 2:
        return 1
    from joblib import cpu_count  # slow to import; it respects a container's CPU quota

    return min(useful_count, int(cpu_count()))


def run_in_workers(
    create_finder: FinderFactory,
    provider: SourceProvider,
    jobs: Sequence[AnalysisJob],
    worker_count: int,
    *,
    uses_disk: bool,
) -> Generator["FileAnalysis"]:
    """Yields one analysis for each job, in order. Closing the generator stops the workers.

    `uses_disk` is for the workers' index caches.
    """
    # Unlike multiprocessing, loky does not import the caller's main script, which may call `scan` at top level.
    from joblib.externals.loky import ProcessPoolExecutor

    warnings.filterwarnings("ignore", "A worker stopped while some jobs")  # loky replaces it, and no job is lost
    provider.list_paths()  # cached, so the workers do not each list the tree
    max_pending_count = worker_count * _PENDING_BATCHES_PER_WORKER
    batch_size = min(_MAX_BATCH_SIZE, sum(job.size for job in jobs) // (worker_count * _MIN_BATCHES_PER_WORKER))
    executor = ProcessPoolExecutor(
        worker_count,
        timeout=_WORKER_IDLE_TIMEOUT_SECONDS,
        initializer=_start_worker,
        initargs=(create_finder, provider, uses_disk, gc.get_threshold()),
    )
    pending: deque[Future[list[FileAnalysis]]] = deque()
    try:
        # Neighbouring files share headers and callees, so a batch is contiguous.
        for batch in split_into_batches(jobs, lambda job: job.size, batch_size):
            pending.append(executor.submit(_analyze_batch, batch))
            if len(pending) > max_pending_count:
                yield from pending.popleft().result()
        yield from chain.from_iterable(future.result() for future in pending)
    finally:
        executor.shutdown(kill_workers=not all(future.done() for future in pending))


def _start_worker(
    create_finder: FinderFactory, provider: SourceProvider, uses_disk: bool, gc_thresholds: tuple[int, int, int]
) -> None:
    global _worker_finder, _worker_index_cache
    gc.set_threshold(*gc_thresholds)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles it
    _worker_finder, _worker_index_cache = create_finder(provider), IndexCache(uses_disk=uses_disk)


def _analyze_batch(jobs: Sequence[AnalysisJob]) -> list["FileAnalysis"]:
    with _worker_index_cache.activate():
        return [_worker_finder.find_flaws(job.path, job.function_names) for job in jobs]
