"""Seeded damage to a model file's bytes, and to its state, where the checksum cannot notice it."""

import copy
import random

import numpy as np

ODD_VALUES = [None, True, -1, 0, 1, 3, 2**31, 10**30, 0.5, 1e300, float("nan"), "", "x", "\ud800", [], [[]], {}, [1, 2]]


def mutated_bytes(whole, seed):
    rng, data = random.Random(seed), bytearray(whole)
    at = rng.randrange(rng.choice([8, min(400, len(data)), len(data)]))
    match rng.randrange(4):
        case 0:
            data[at] ^= 1 << rng.randrange(8)
        case 1:
            data[at : at + 4] = rng.randbytes(4)
        case 2:
            data[at:at] = rng.randbytes(rng.randint(1, 9))
        case 3:
            del data[at:]
    return bytes(data)


def mutated_state(state, seed):
    """One value changed or removed. Going down at random reaches small fields as often as large ones."""
    rng, state = random.Random(seed), copy.deepcopy(state)
    parent = state
    while True:
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        value = parent[key] = list(parent[key]) if isinstance(parent[key], tuple) else parent[key]
        if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
            break
        parent = value
    if rng.random() < 0.05:
        del parent[key]
    elif isinstance(value, np.ndarray) and value.size and value.ndim and rng.random() < 0.9:
        parent[key] = _mutated_array(value, rng)
    else:
        parent[key] = rng.choice([*ODD_VALUES, np.zeros(3)])
    return state


def _mutated_array(array, rng):
    if rng.random() < 0.4:
        other_type = np.nan_to_num(array).clip(-99, 99).astype(rng.choice(["u1", "i8", "f2", "f8", "?"]))
        return rng.choice(
            [array[:-1], array[:0], array[..., :-1], array[None], array.T, array.repeat(2, 0), other_type]
        )
    odd = (
        [np.nan, np.inf, -np.inf, 0, -1, 1e38, 1e-44]
        if array.dtype.kind == "f"
        else [-1, -9, 0, 1, array.size, 2**31 - 1]
    )
    with np.errstate(over="ignore"):
        array.flat[rng.choice([rng.randrange(array.size), slice(None)])] = np.array(rng.choice(odd)).astype(array.dtype)
    return array
