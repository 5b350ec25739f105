"""The driver's peak memory in `segtrust assess --scheduler`: python -m benchmarks.cluster_memory [FRAMES ...]."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from distributed import LocalCluster

from benchmarks.folder import two_workers, write_tiles


def measure(count: int, cluster: LocalCluster) -> str:
    """A table row for so many tiny frames with images. The scheduler runs in this process, the driver in its own."""
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        write_tiles(root, count, (24, 24), "linear").save(root / "model")
        command = [sys.executable, "-m", "segtrust", "assess", "model", "outputs", "--images", "images", "-o", "out"]
        command += ["--pictures", "20", "--scheduler", cluster.scheduler_address]
        peak = 0
        driver = psutil.Popen(command, cwd=root, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while driver.poll() is None:
            peak, seconds = max(peak, driver.memory_info().rss), sum(driver.cpu_times()[:2])
            time.sleep(0.02)
        if driver.returncode:
            raise subprocess.CalledProcessError(driver.returncode, command)
        return f"| {count:,} | {peak / 1e6:.0f} | {seconds:.1f} |"


if __name__ == "__main__":
    print("| frames | driver's peak MB | driver's CPU s |\n| ---: | ---: | ---: |")
    with two_workers() as cluster:
        for count in map(int, sys.argv[1:] or (1000, 100_000)):
            print(measure(count, cluster), flush=True)
