"""Small made-up frames whose mistakes can be learned: scores, labels and images for tests and benchmarks."""

import numpy as np
from scipy.ndimage import gaussian_filter


def smooth_noise(rng, classes, shape, width):
    noise = gaussian_filter(rng.standard_normal((classes, *shape), np.float32), (0, *[width] * len(shape)), mode="wrap")
    return noise / max(noise.std(), 1e-6)


def softmax(logits):
    exponentials = np.exp(logits - logits.max(0))
    return exponentials / exponentials.sum(0)


def scene(seed, classes=4, shape=(48, 64)):
    """(float32 logits, uint8 labels, uint8 RGB image). Frames differ in how noisy their logits are."""
    rng = np.random.default_rng(seed)
    truth = smooth_noise(rng, classes, shape, 5)
    labels = truth.argmax(0).astype(np.uint8)
    logits = 3 * truth + rng.uniform(0.6, 2.4) * smooth_noise(rng, classes, shape, 1.5)
    colours = np.random.default_rng(0).uniform(40, 215, (classes, 3))
    image = (colours[labels] + rng.normal(0, 25, (*shape, 3))).clip(0, 255).astype(np.uint8)
    return logits.astype(np.float32), labels, image


def scenes(count, first=0, **options):
    """(logits, labels, images) as three lists."""
    return tuple(map(list, zip(*(scene(first + i, **options) for i in range(count)), strict=True)))


def lesions(seed, count, shape=(48, 48)):
    """(one channel of logits, binary labels) with so many discs. A frame without any has an empty prediction."""
    rng, inside = np.random.default_rng(seed), np.full(shape, -6.0)
    for _ in range(count):
        distance = np.hypot(*(np.indices(shape) - rng.uniform(8, 40, (2, 1, 1))))
        inside = np.maximum(inside, (rng.uniform(4, 9) - distance).clip(-6, 4))
    logits = inside + rng.uniform(0.7, 2) * (1.4 if count else 0.5) * smooth_noise(rng, 1, shape, 1.5)[0]
    return logits.astype(np.float32), (inside > 0).astype(np.uint8)


def with_hidden_objects(seed):
    """Discs, half of which the network only half sees, among faint bumps of the same class where there is none."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((64, 96))
    logit, truth = np.full((64, 96), -7.0), np.zeros((64, 96), bool)
    for row, column in np.ndindex(2, 3):
        centre = rng.integers(10, 23, 2) + 32 * np.array([row, column])
        distance, kind = np.hypot(y - centre[0], x - centre[1]), rng.integers(3)
        logit = np.maximum(logit, (4, -1.2, -2.8)[kind] + rng.normal(0, 0.4) - distance**2 / 10)
        truth |= (distance < 6) & (kind < 2)
    return np.float32(logit + 0.1 * smooth_noise(rng, 1, truth.shape, 2)[0]), truth
