"""Peak memory of `check` and `rank` on two Dask workers: python -m benchmarks.backbone_memory

The backbone is one block of DINOv2-small's width, with random weights. Its features and buffers are as large as the
real one's, and it takes a twelfth of the time. The real weights add under 100 MB to each worker.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from PIL import Image
from transformers import Dinov2Config, Dinov2Model

from benchmarks.backbone import made_up_frame
from benchmarks.folder import two_workers

CASES = [(256, (128, 128)), (2560, (128, 128)), (2, (1024, 2048)), (2, (3200, 6400))]


def write_frames(root: Path, count: int, shape: tuple[int, int]) -> None:
    """Links to one frame."""
    frame = made_up_frame(shape)
    np.save(root / "frame.npy", frame.scores.astype(np.float16))
    Image.fromarray(frame.image).save(root / "frame.png", compress_level=1)
    for part, suffix in (("outputs", "npy"), ("images", "png")):
        (root / part).mkdir()
        for i in range(count):
            (root / part / f"{i:05}.{suffix}").hardlink_to(root / f"frame.{suffix}")


def peaks(root: Path, *arguments: str) -> str:
    """The resident MB of the driver and of the larger worker, on a fresh cluster and without cached embeddings."""
    with patch.dict(os.environ, SEGTRUST_CACHE_GB="0"), two_workers() as cluster:
        options = ["--images", "images", "--backbone", "backbone", "--scheduler", cluster.scheduler_address]
        command = [sys.executable, "-m", "segtrust", *arguments, *options]
        driver = psutil.Popen(command, cwd=root, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        processes, peak = [driver, *(psutil.Process(worker.pid) for worker in cluster.workers.values())], np.zeros(3)
        while driver.poll() is None:
            peak = np.maximum(peak, [process.memory_info().rss / 1e6 for process in processes])
            time.sleep(0.02)
    if driver.returncode:
        raise subprocess.CalledProcessError(driver.returncode, command)
    return f"{peak[0]:,.0f} / {peak[1:].max():,.0f}"


if __name__ == "__main__":
    print("| frames | size | `check` | `rank` |\n| ---: | --- | ---: | ---: |")
    for count, shape in CASES:
        with tempfile.TemporaryDirectory() as temporary:
            write_frames(root := Path(temporary), count, shape)
            config = Dinov2Config(hidden_size=384, num_attention_heads=6, num_hidden_layers=1)
            Dinov2Model(config).save_pretrained(root / "backbone")
            cells = (
                peaks(root, "check", "outputs", "-o", "out", "--pictures", "1"),
                peaks(root, "rank", "outputs", "outputs"),
            )
        print(f"| {count:,} | {shape[0]}×{shape[1]} | {' | '.join(cells)} |", flush=True)
