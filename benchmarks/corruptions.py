"""What a network never saw: fog, noise, blur and foreign objects, on uint8 RGB images. Severity runs from 1 to 5."""

import numpy as np
from scipy.ndimage import gaussian_filter


def _as_bytes(image: np.ndarray) -> np.ndarray:
    return image.clip(0, 255).round().astype(np.uint8)


def _clouds(rng: np.random.Generator, shape: tuple[int, ...], width: float) -> np.ndarray:
    """Smooth noise with mean 0 and deviation 1."""
    spectrum = np.fft.rfft2(rng.standard_normal(shape))
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))
    noise = np.fft.irfft2(spectrum * np.exp(-2 * (np.pi * width * frequency) ** 2), shape)
    return (noise - noise.mean()) / noise.std()


def fog(image: np.ndarray, severity: int, seed: int = 0) -> np.ndarray:
    """Uneven grey haze, which thickens towards the top of the frame, where a road scene is far away."""
    height, width = image.shape[:2]
    unevenness = np.exp(0.25 * _clouds(np.random.default_rng(seed), (height, width), width / 12))
    clear = np.exp(-0.3 * severity * np.linspace(1.4, 0.6, height)[:, None] * unevenness)[..., None]
    return _as_bytes(image * clear + 205 * (1 - clear))


def noise(image: np.ndarray, severity: int, seed: int = 0) -> np.ndarray:
    return _as_bytes(image + np.random.default_rng(seed).normal(0, 5 * severity, image.shape))


def blur(image: np.ndarray, severity: int, seed: int = 0) -> np.ndarray:
    """The seed is there only so that all corruptions are called alike."""
    return _as_bytes(gaussian_filter(image.astype(np.float32), (0.7 * severity, 0.7 * severity, 0)))


CORRUPTIONS = {"fog": fog, "noise": noise, "blur": blur}


def paste_objects(image: np.ndarray, count: int = 3, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The image with made-up objects in its lower half, and their mask. Each is a blob marbled in two colours."""
    rng, (height, width) = np.random.default_rng(seed), image.shape[:2]
    pasted, mask, (y, x) = image.astype(np.float32), np.zeros((height, width), bool), np.indices((height, width))
    for _ in range(count):
        radius, centre = rng.uniform(0.05, 0.11) * height, rng.uniform((0.5, 0.1), (0.9, 0.9)) * (height, width)
        inside = np.hypot(y - centre[0], x - centre[1]) < radius * (1 + 0.2 * _clouds(rng, mask.shape, radius / 2))
        blend = 0.5 + 0.5 * np.tanh(2 * _clouds(rng, mask.shape, rng.uniform(1, 6))[inside, None])
        pasted[inside] = blend * rng.uniform(0, 255, 3) + (1 - blend) * rng.uniform(0, 255, 3)
        mask |= inside
    return _as_bytes(pasted), mask
