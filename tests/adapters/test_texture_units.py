"""Software sampling beside NVIDIA's texture units. Skipped where there is no such GPU."""

import itertools

import numpy as np
import pytest
from usmrt_conformance.test_images import FORMS, SOURCE, random_points, sampled

import usmrt


@pytest.fixture(scope="module")
def q():
    try:
        return usmrt.Queue("nvidia")
    except usmrt.DeviceError:
        pytest.skip("there is no NVIDIA GPU")


@pytest.mark.parametrize("form", range(len(FORMS)))
def test_they_agree_to_the_eight_bits_of_a_weight(q, form):
    units, software = (
        q.compile(SOURCE, options=options)["floats"]
        for options in ([], ["-DUSMRT_SOFTWARE_TEXTURES"])
    )
    (shape, layered), random, gaps = FORMS[form], np.random.default_rng(form), {}
    pixels = random.uniform(0, 1, (*shape, 4)).astype("f4")
    for mode in itertools.product(("point", "linear"), ("wrap", "mirror", "clamp", "border")):
        options = {"filter": mode[0], "address": mode[1], "normalized": True}
        image = q.image(pixels, layered=layered, channels=4, **options)
        points = random_points(random, shape, layered, True)
        first, second = (sampled(q, kernel, image, form, points) for kernel in (units, software))
        gaps[mode] = np.abs(first - second).max()
    for (filter, _), gap in gaps.items():
        assert (gap == 0) if filter == "point" else (0 < gap <= 2 / 256), gaps
