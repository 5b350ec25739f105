"""Random street scenes with exact labels."""

from collections.abc import Callable
from itertools import pairwise, product

import numpy as np
from numpy.random import Generator

from segtrust.demo.canvas import Canvas

CLASSES = {
    "sky": (135, 190, 235),
    "building": (150, 120, 105),
    "road": (128, 64, 128),
    "pavement": (225, 160, 200),
    "tree": (90, 150, 60),
    "car": (30, 70, 190),
    "person": (225, 40, 60),
    "pole": (200, 200, 200),
    "sign": (245, 210, 40),
}
SKY, BUILDING, ROAD, PAVEMENT, TREE, CAR, PERSON, POLE, SIGN = range(len(CLASSES))
SHAPE = (192, 288)

_WALLS = [(196, 120, 92), (226, 204, 168), (168, 176, 188), (214, 168, 112), (150, 96, 84), (232, 226, 214)]
_PAINTS = [(200, 44, 44), (44, 92, 176), (238, 238, 238), (62, 66, 76), (240, 186, 48), (58, 138, 112)]
_SKINS = [(238, 198, 168), (198, 144, 106), (118, 80, 58)]
_LEAVES = [(66, 128, 58), (96, 146, 56), (48, 104, 66), (176, 142, 50)]
_GLASS, _DARK = np.array([66, 92, 120]), np.array([30, 30, 36])
_NEAR, _FAR = 2.0, 90.0


def street(seed: int, worst_weather: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """An RGB picture and its labels. Its fog or dusk has a random strength of up to `worst_weather` (0 to 1)."""
    rng = np.random.default_rng(seed)
    strength = worst_weather * rng.uniform() ** 2
    fog, dusk = (strength, 0.0) if rng.uniform() < 0.5 else (0.0, strength)
    haze = (1 - dusk) * np.array([214, 224, 234]) + dusk * np.array([255, 190, 140])
    canvas = Canvas(SHAPE, (rng.uniform(0.35, 0.65), rng.uniform(0.52, 0.62)), haze, 1 / (0.004 + 0.03 * fog))
    kerbs = -rng.uniform(4.2, 6.0), rng.uniform(2.2, 4.4)

    _sky(canvas, rng)
    _ground(canvas, rng, kerbs)
    for kerb in kerbs:
        _houses(canvas, rng, kerb + np.sign(kerb) * 3.2)
    for z, x, draw in sorted(_things(rng, kerbs), key=lambda thing: -thing[0]):
        draw(canvas, rng, x, z)

    picture, labels = canvas.finish()
    light = rng.uniform(0.92, 1.06) * (1 - dusk * np.array([0.22, 0.38, 0.40]))
    grain = rng.standard_normal((*SHAPE, 1), np.float32) * (2 + 4 * strength)
    return (picture * light + grain).clip(0, 255).astype(np.uint8), labels


def _pick(rng: Generator, palette: list[tuple[int, int, int]]) -> np.ndarray:
    return (rng.choice(palette) + rng.normal(0, 6) + rng.normal(0, 2, 3)).clip(0, 255)


def _sky(canvas: Canvas, rng: Generator) -> None:
    canvas.sky(_pick(rng, [(70, 140, 228), (104, 160, 222), (140, 168, 204)]))
    for x, y in rng.uniform((-60, 18), (60, 48), (rng.integers(2, 7), 2)):
        for across, up in rng.normal(0, (4, 0.7), (7, 2)):
            canvas.oval((x + across, y + up, 120), rng.uniform(3, 6), rng.uniform(1, 2.2), (250, 250, 252), SKY)
    for x in range(-170, 170, 9):
        canvas.panel((x, 0, 190), (x + rng.uniform(9, 13), rng.uniform(6, 34), 190), _pick(rng, _WALLS) * 0.7, BUILDING)


def _ground(canvas: Canvas, rng: Generator, kerbs: tuple[float, float]) -> None:
    left, right = kerbs
    asphalt, stone = _pick(rng, [(84, 86, 94), (104, 104, 110)]), _pick(rng, [(176, 168, 158), (150, 146, 146)])
    for far, near in pairwise(np.geomspace(190, _NEAR, 36)):  # In strips, each with its own share of haze.
        canvas.panel((-200, 0, near), (200, 0, far), stone * rng.uniform(0.97, 1.03), PAVEMENT)
        canvas.panel((left - 0.2, 0, near), (right + 0.2, 0, far), stone * 1.18, PAVEMENT)
        canvas.panel((left, 0, near), (right, 0, far), asphalt, ROAD)
    white, middle = (232, 232, 224), (left + right) / 2
    for z in np.arange(rng.uniform(_NEAR, 6), 60, 6):
        canvas.panel((middle - 0.07, 0, z), (middle + 0.07, 0, z + 2.6), white, ROAD)
    if rng.uniform() < 0.3:
        z = rng.uniform(6, 14)
        for x in np.arange(left + 0.4, right - 0.6, 1.0):
            canvas.panel((x, 0, z), (x + 0.5, 0, z + 2.6), white, ROAD)


def _houses(canvas: Canvas, rng: Generator, front: float) -> None:
    far = _FAR
    while far > 5:
        near, height = max(far - rng.uniform(7, 14), _NEAR), 3.0 * rng.integers(2, 6) + 1
        back = front + np.sign(front) * 14
        if rng.uniform() < 0.85:
            wall = _pick(rng, _WALLS)
            canvas.box((min(front, back), 0, near), (max(front, back), height, far), wall, BUILDING)
            canvas.panel((front, height - 0.4, near), (front, height, far), wall * 0.55, BUILDING)
            canvas.panel((front, 2.7, near), (front, 3.2, far), _pick(rng, _PAINTS) * 0.8, BUILDING)
            for y, step in product(np.arange(0.9, height - 2, 3.0), np.arange(0.9, far - near - 1.5, 2.4)):
                glass = _GLASS * rng.uniform(0.7, 1.5)
                canvas.panel((front, y, near + step), (front, y + 1.6, near + step + 1.3), glass, BUILDING)
                x = front + np.sign(front) * step
                canvas.panel((x, y, near), (x + np.sign(front) * 1.2, y + 1.6, near), glass, BUILDING)
        far = near


def _things(rng: Generator, kerbs: tuple[float, float]) -> list[tuple[float, float, Callable[..., None]]]:
    """(distance, place across the street, how to draw it) of all that stands on the ground."""
    left, right = kerbs
    things: list[tuple[float, float, Callable[..., None]]] = []
    for lane in (left + 1.4, right - 1.4):
        distances = np.cumsum(rng.uniform(6.5, 22, rng.integers(1, 4)))
        things += [(z, lane + rng.normal(0, 0.2), _car) for z in distances]
    for kerb in kerbs:
        for draw, most, farthest, (inner, outer) in (
            (_tree, 4, 55, (0.9, 1.8)),
            (_person, 3, 26, (-0.3, 2.6)),
            (_lamp, 2, 36, (0.3, 0.5)),
            (_sign, 2, 28, (0.3, 0.7)),
        ):
            distances = rng.uniform(7, farthest, rng.integers(most + 1))
            things += [(z, kerb + np.sign(kerb) * rng.uniform(inner, outer), draw) for z in distances]
    return things


def _car(canvas: Canvas, rng: Generator, x: float, z: float) -> None:
    paint, roof = _pick(rng, _PAINTS), rng.uniform(1.4, 1.8)
    canvas.panel((x - 1, 0, z - 0.3), (x + 1, 0, z + 4), (52, 52, 60), ROAD)
    for ahead, side in product((3.3, 0.3), (-0.75, 0.75)):
        canvas.oval((x + side, 0.3, z + ahead), 0.17, 0.32, _DARK, CAR)
    canvas.box((x - 0.9, 0.28, z), (x + 0.9, 0.92, z + 4), paint, CAR)
    canvas.box((x - 0.76, 0.92, z + 0.5), (x + 0.76, roof, z + 2.8), paint, CAR)
    canvas.box((x - 0.77, 0.98, z + 0.7), (x + 0.77, roof - 0.1, z + 2.6), _GLASS, CAR)
    canvas.panel((x - 0.76, roof - 0.1, z + 0.5), (x + 0.76, roof + 0.02, z + 0.5), paint, CAR)
    canvas.panel((x - 0.9, 0.26, z), (x + 0.9, 0.42, z), paint * 0.45, CAR)
    canvas.panel((x - 0.24, 0.5, z), (x + 0.24, 0.62, z), (236, 232, 210), CAR)
    for side in (-0.66, 0.66):
        canvas.oval((x + side, 0.73, z), 0.17, 0.08, (255, 246, 200) if x < -1.5 else (240, 50, 40), CAR)


def _tree(canvas: Canvas, rng: Generator, x: float, z: float) -> None:
    leaves, radius = _pick(rng, _LEAVES), rng.uniform(1.0, 1.9)
    canvas.panel((x - 0.15, 0, z), (x + 0.15, 3.4, z), (96, 70, 52), TREE)
    for shade in np.linspace(0.6, 1.25, 26):  # Lighter, smaller and higher towards the sun.
        across, up = rng.uniform(-0.7, 0.7, 2) * radius
        size = radius * (0.95 - 0.56 * shade)
        canvas.oval((x + across, 2.2 + radius * (0.4 + shade * 0.7) + up, z), size, size, leaves * shade, TREE)


def _person(canvas: Canvas, rng: Generator, x: float, z: float) -> None:
    tall, coat, stride = rng.uniform(1.55, 1.9), _pick(rng, _PAINTS), rng.uniform(0.1, 0.22)
    for foot in (x - stride, x + stride):
        leg = [(foot - 0.07, 0.0, z), (foot + 0.07, 0.0, z), (x + 0.17, 0.55 * tall, z), (x - 0.17, 0.55 * tall, z)]
        canvas.face(leg, _DARK * 1.6, PERSON)
    canvas.oval((x, 0.65 * tall, z), 0.26, 0.22 * tall, coat, PERSON)
    canvas.oval((x, 0.95 * tall, z), 0.125, 0.125, _DARK * 1.4, PERSON)
    canvas.oval((x, 0.92 * tall, z), 0.11, 0.12, _pick(rng, _SKINS), PERSON)


def _lamp(canvas: Canvas, rng: Generator, x: float, z: float) -> None:
    tall, tip, steel = rng.uniform(4.5, 6), x - np.sign(x) * 1.1, (66, 72, 80)
    canvas.panel((x - 0.09, 0, z), (x + 0.09, tall, z), steel, POLE)
    canvas.panel((x, tall - 0.12, z), (tip, tall, z), steel, POLE)
    canvas.oval((tip, tall - 0.14, z), 0.3, 0.13, (255, 240, 190), POLE)


def _sign(canvas: Canvas, rng: Generator, x: float, z: float) -> None:
    canvas.panel((x - 0.06, 0, z), (x + 0.06, 2.6, z), (110, 116, 124), POLE)
    rim = _pick(rng, [(216, 40, 40), (30, 90, 204), (246, 200, 30)])
    if rng.uniform() < 0.6:
        canvas.oval((x, 2.8, z), 0.46, 0.46, rim, SIGN)
    else:
        canvas.face([(x - 0.6, 2.46, z), (x + 0.6, 2.46, z), (x, 3.5, z)], rim, SIGN)
    canvas.oval((x, 2.8, z), 0.24, 0.24, (246, 246, 246), SIGN)
