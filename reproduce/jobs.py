"""Resumable work: each job makes one file or folder, and is skipped if that exists."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import torch

import segtrust

GPU_WORKERS = 3  # While one loads or saves, the others keep the GPU busy.


@dataclass(frozen=True)
class Job:
    target: Path
    make: Callable[[Path], None]
    needs: Sequence[Path] = ()
    runs_networks: bool = False

    def run(self) -> None:
        """Make the target under another name first, so that it is whole or absent."""
        started, draft = time.monotonic(), self.target.with_name(f".{self.target.name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        self.make(draft / self.target.name)
        (draft / self.target.name).rename(self.target)
        draft.rmdir()
        print(f"{self.target} ({time.monotonic() - started:.0f} s)", file=sys.stderr, flush=True)


def run_jobs(jobs: Sequence[Job], workers: int = 1) -> None:
    """Run the missing jobs, which are listed after those that they need. Earlier ones go first."""
    waiting = list({job.target: job for job in jobs if not job.target.exists()}.values())
    if workers == 1:
        for job in waiting:
            job.run()
        return
    on_gpu = {job.target: job.runs_networks and torch.cuda.is_available() for job in waiting}
    free = {True: GPU_WORKERS, False: workers}
    # More threads than cores, because some jobs can use only one.
    threads = {True: 1, False: max(1, 2 * (os.cpu_count() or 1) // workers)}
    pools = {kind: ProcessPoolExecutor(free[kind], get_context("spawn"), _limit, (threads[kind],)) for kind in free}
    running: dict[Future, Job] = {}
    failures = []
    with pools[True], pools[False]:
        while True:
            for job in list(waiting):
                if free[on_gpu[job.target]] and all(map(Path.exists, job.needs)):
                    waiting.remove(job)
                    free[on_gpu[job.target]] -= 1
                    running[pools[on_gpu[job.target]].submit(job.run)] = job
            if not running:
                break
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                free[on_gpu[job.target]] += 1
                if error := future.exception():  # All that does not depend on it is still worth having.
                    print(f"{job.target} failed: {error}", file=sys.stderr, flush=True)
                    failures.append(error)
    if failures:
        raise failures[0]


def _limit(threads: int) -> None:
    segtrust.set_threads(threads)
    torch.set_num_threads(1)
