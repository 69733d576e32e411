"""Maps that an H100's driver encoded, against the elements that the CUDA guide says a copy takes."""

import itertools
import json
import random
from pathlib import Path

import numpy as np
import pytest

from tracekit.sources.capture.tensor_maps import decode, loads

MAPS = list(map(json.loads, Path(__file__).with_name("tensor_maps.jsonl").read_text().splitlines()))
ELEMENT_BYTES = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4]  # by CUtensorMapDataType


def box_elements(given, corner):
    axes = zip(corner, given["box"], given["steps"], strict=True)
    return list(itertools.product(*(range(start, start + length, step) for start, length, step in axes)))


def im2col_elements(given, corner, offsets):
    channel, *place, image = corner
    elements = []
    for _ in range(given["pixels"]):
        pixel = [at + offset for at, offset in zip(place, offsets, strict=True)]
        elements += [(channel + own, *pixel, image) for own in range(given["channels"])]
        for axis in range(len(place)):
            place[axis] += given["steps"][axis + 1]
            if place[axis] < given["sizes"][axis + 1] + given["upper"][axis]:
                break
            place[axis] = given["lower"][axis]
        else:
            image += 1
    return elements


def window_corner(given, draw):
    """Near the end of each axis, so that the window wraps."""
    axes = zip(given["sizes"][1:], given["steps"][1:], given["lower"], given["upper"], strict=False)
    place = [draw.choice(range(lower, size + upper, step)[-3:]) for size, step, lower, upper in axes]
    return [draw.choice([0, given["sizes"][0] - 8]), *place, draw.choice([0, given["sizes"][-1] - 1])]


@pytest.mark.parametrize("given", MAPS, ids=range(len(MAPS)))
def test_a_load_reads_the_elements_that_lie_inside_the_tensor(given):
    tensor = decode(np.frombuffer(bytes.fromhex(given["encoded"]), np.int64))
    draw, width, rank = random.Random(given["address"]), ELEMENT_BYTES[given["type"]], len(given["sizes"])
    for _ in range(4):
        if "box" in given:
            corner = [draw.choice([-2, 0, 5, size - 2, size - 2]) for size in given["sizes"]]
            elements, packed = np.array(box_elements(given, corner)), 0
        else:
            corner, offsets = window_corner(given, draw), [draw.randrange(4) for _ in given["lower"]]
            elements = np.array(im2col_elements(given, corner, offsets))
            packed = sum(offset << 16 // (rank - 2) * axis for axis, offset in enumerate(offsets))
        inside = elements[((elements >= 0) & (elements < given["sizes"])).all(axis=1)]
        expected = given["address"] + inside @ [width, *given["strides"]]

        [address], tiles, [which] = loads(tensor, np.array([corner]), np.array([packed]))
        read = {
            address + rows.offset + repeat * rows.stride + within
            for rows in tiles[which].rows
            for repeat in range(rows.repeats)
            for within in range(0, rows.bytes, width)
        }
        assert read == set(expected.tolist())
        assert tiles[which].bytes == len(elements) * width
