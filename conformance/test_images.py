"""Images: sampling, surfaces, layers and copies."""

import numpy as np
import pytest

import usmrt

from .support import needs, rule

pytestmark = needs("kernels")

SOURCE = """
template <class T> __device__ T fetch(hipTextureObject_t image, int form, float3 at) {
    if (form == 0) return tex1D<T>(image, at.x);
    if (form == 1) return tex2D<T>(image, at.x, at.y);
    if (form == 2) return tex3D<T>(image, at.x, at.y, at.z);
    if (form == 3) return tex1DLayered<T>(image, at.x, int(at.z));
    if (form == 4) return tex2DLayered<T>(image, at.x, at.y, int(at.z));
    return tex1Dfetch<T>(image, int(at.x));
}
__global__ void floats(hipTextureObject_t image, int form, const float* at, float* out) {
    int i = threadIdx.x;
    ((float4*)out)[i] = fetch<float4>(image, form, ((const float3*)at)[i]);
}
__global__ void integers(hipTextureObject_t image, int form, const float* at, int* out) {
    int i = threadIdx.x;
    ((int4*)out)[i] = fetch<int4>(image, form, ((const float3*)at)[i]);
}
__global__ void add_layer_index(hipSurfaceObject_t image) {
    int x = threadIdx.x * sizeof(short2), y = threadIdx.y, layer = blockIdx.x;
    short2 pixel;
    surf2DLayeredread(&pixel, image, x, y, layer);
    surf2DLayeredwrite(make_short2(pixel.x + layer, pixel.y), image, x, y, layer);
}
__global__ void edges(hipSurfaceObject_t image, float* out) {
    surf3Dwrite(9.0f, image, 4, 1, 1);
    surf3Dwrite(9.0f, image, 0, 0, 2, hipBoundaryModeZero);
    out[0] = surf3Dread<float>(image, -4, 0, 0, hipBoundaryModeZero);
    out[1] = surf3Dread<float>(image, 400, 0, -1, hipBoundaryModeClamp);
    out[2] = surf2Dread<float>(image, 4, 1);
    out[3] = surf1Dread<float>(image, 8);
}
struct Scene { float scale; hipTextureObject_t image; };
__global__ void in_struct(Scene scene, float* out) {
    *out = scene.scale * tex2D<float>(scene.image, 1.5f, 0.5f);
}
"""
POINTS = 128
# The shape without channels, and whether the first axis counts layers.
FORMS = [((7,), False), ((5, 7), False), ((3, 5, 7), False), ((3, 7), True), ((3, 5, 7), True)]


@pytest.fixture
def program(q):
    return q.compile(SOURCE)


def sampled(q, kernel, image, form, points, dtype=np.float32):
    out = q.zeros((len(points), 4), dtype, kind="device")
    q.launch(kernel, 1, len(points), image, form, q.asarray(points, kind="device"), out)
    return out.to_host()


def expected(pixels, layered, points, filter, address, normalized):
    """`pixels` has a channel axis. Each axis in turn is reduced to the value at the point."""
    results = []
    for point in points.astype(np.float64):
        values = pixels[np.clip(int(point[2]), 0, len(pixels) - 1)] if layered else pixels
        for at in point[: values.ndim - 1][::-1]:
            size = len(values)
            at = at * size if normalized else at
            at -= 0.5 * (filter == "linear")
            weight = at - np.floor(at) if filter == "linear" else 0
            indices = int(np.floor(at)) + np.arange(2)
            if address == "mirror":
                indices = np.minimum(indices % (2 * size), (-1 - indices) % (2 * size))
            indices = indices % size if address == "wrap" else indices
            pair = values[np.clip(indices, 0, size - 1)].astype(np.float64)
            if address == "border":
                pair[(indices < 0) | (indices >= size)] = 0
            values = pair[0] * (1 - weight) + pair[1] * weight
        results.append(np.pad(values, (0, 4 - len(values))))
    return np.array(results)


def random_points(random, shape, layered, normalized):
    """Around and outside the image, and clear of the pixels' edges, where rounding decides."""
    sizes = np.array([*shape[layered:][::-1], 1, 1][:3])
    points = random.integers(-2 * sizes, 3 * sizes, (POINTS, 3)) + random.uniform(
        0.1, 0.9, (POINTS, 3)
    )
    points[POINTS // 2 :] %= sizes
    points = points / sizes if normalized else points
    if layered:
        points[:, 2] = random.integers(-1, shape[0] + 1, POINTS)
    return points.astype(np.float32)


@rule(1)
@pytest.mark.parametrize("form", range(len(FORMS)))
def test_floats_are_sampled_in_every_mode(q, program, form):
    shape, layered = FORMS[form]
    random = np.random.default_rng(form)
    addresses = [(mode, True) for mode in ("wrap", "mirror", "clamp", "border")]
    for index, (address, normalized) in enumerate(
        [*addresses, ("clamp", False), ("border", False)]
    ):
        for filter in ("point", "linear"):
            channels, dtype = (1, 2, 4)[index % 3], ("f4", "f2")[index // 3]
            pixels = random.uniform(0, 1, (*shape, channels)).astype(dtype)
            options = {"filter": filter, "address": address, "normalized": normalized}
            data = pixels if channels > 1 else pixels[..., 0]
            image = q.image(data, layered=layered, channels=channels, **options)
            points = random_points(random, shape, layered, normalized)
            # A texture unit keeps 8 bits of each axis's weight.
            np.testing.assert_allclose(
                sampled(q, program["floats"], image, form, points),
                expected(pixels, layered, points, **options),
                atol=2 / 256 if filter == "linear" else 0,
                err_msg=str(options),
            )


@rule(1)
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4"])
def test_integers_are_read_as_they_are_or_scaled(q, program, dtype):
    random, limits = np.random.default_rng(1), np.iinfo(dtype)
    pixels = random.integers(limits.min, limits.max, (5, 7, 2), dtype, endpoint=True)
    points = random_points(random, (5, 7), False, False)
    values = expected(pixels, False, points, "point", "clamp", False)
    got = sampled(q, program["integers"], q.image(pixels, channels=2), 1, points, np.int32)
    np.testing.assert_array_equal(got, values.astype(np.int64).astype(np.int32))
    for filter in ("point", "linear") if limits.bits < 32 else ():
        scaled = np.maximum(pixels / limits.max, -1)
        np.testing.assert_allclose(
            sampled(q, program["floats"], q.image(pixels, channels=2, filter=filter), 1, points),
            expected(scaled, False, points, filter, "clamp", False),
            atol=4 / 256 if filter == "linear" else 1e-6,
        )


@rule(1)
def test_a_fetch_by_index_and_a_texture_in_a_struct(q, program):
    points = np.array([[-1, 0, 0], [0, 0, 0], [2, 0, 0], [3, 0, 0]], np.float32)
    row = q.image(np.array([5, 6, 7], np.float32))
    assert sampled(q, program["floats"], row, 5, points)[:, 0].tolist() == [0, 5, 7, 0]
    out = q.zeros(1, np.float32)
    q.launch(program["in_struct"], 1, 1, (2, q.image(np.eye(2, dtype=np.float32) + 3)), out)
    assert out[0] == 6


REFERENCES = """
texture<uchar2, cudaTextureType2D, cudaReadModeNormalizedFloat> scaled;
static texture<int> plain;
surface<void, 2> target;
__global__ void k() {
    surf2Dwrite(tex2D(scaled, 0, 1).y + tex1Dfetch(plain, 2), target, 4, 0);
}"""


@rule(1)
def test_a_reference_is_a_variable_that_holds_an_image(q):
    program, target = q.compile(REFERENCES), q.image(np.zeros((1, 2), np.float32))
    program.variable("scaled")[...] = q.image(np.uint8([[[1, 2]], [[3, 255]]]), channels=2)
    program.variable("plain")[...] = q.image(np.int32([5, 6, 7]))
    program.variable("target")[...] = target
    q.launch(program["k"], 1, 1)
    assert target.to_host().tolist() == [[0, 8]]


@rule(2)
def test_surfaces_reach_each_layer_and_obey_boundaries(q, program):
    pixels = np.arange(3 * 5 * 7 * 2, dtype=np.int16).reshape(3, 5, 7, 2)
    image = q.image(pixels, layered=True, channels=2)
    q.launch(program["add_layer_index"], 3, (7, 5), image)
    pixels[..., 0] += np.arange(3, dtype=np.int16)[:, None, None]
    np.testing.assert_array_equal(image.to_host(), pixels)

    values = np.arange(1, 13, dtype=np.float32).reshape(2, 2, 3)
    volume, out = q.image(values), q.zeros(4, np.float32)
    q.launch(program["edges"], 1, 1, volume, out)
    values[1, 1, 1] = 9
    assert out.to_host().tolist() == [0, 3, 5, 3]
    np.testing.assert_array_equal(volume.to_host(), values)


@rule(3)
def test_copies_go_both_ways_by_layer_and_by_region(q, program):
    pixels = np.arange(3 * 4 * 5, dtype=np.float32).reshape(3, 4, 5)
    image = q.image(pixels, layered=True)
    q.copy(image[0], image[2])
    q.copy(image[1][1:3, 2:], q.asarray(np.full((2, 3), -1, np.float32), kind="device"))
    q.copy(image[2, 3], np.zeros(5, np.float32))
    pixels[0], pixels[1, 1:3, 2:], pixels[2, 3] = pixels[2], -1, 0
    whole = np.empty_like(pixels)
    q.copy(whole, image).wait()
    np.testing.assert_array_equal(whole, pixels)
    assert isinstance(image[1], usmrt.Image)
    point = np.array([[2.5, 1.5, 0]], np.float32)
    assert sampled(q, program["floats"], image[1], 1, point)[0, 0] == -1


@rule(3)
def test_commands_on_an_image_are_ordered_across_queues_and_in_graphs(q, new_queue, program):
    other = new_queue(in_order=False)
    pixels = np.zeros((3, 5, 7, 2), np.int16)
    image, source = q.image(pixels, layered=True, channels=2), q.asarray(pixels + 10)
    result = q.zeros(pixels.shape, np.int16)

    def steps(queue):
        queue.copy(image, source)
        for _ in range(2):
            queue.launch(program["add_layer_index"], 3, (7, 5), image)
        queue.copy(result, image)

    steps(other)
    assert result.to_host()[:, 4, 6].tolist() == [[10, 10], [12, 10], [14, 10]]
    with q.capture() as graph:
        steps(q)
    source[...] = 20
    q.replay(graph)
    assert result.to_host()[:, 4, 6].tolist() == [[20, 20], [22, 20], [24, 20]]


@rule(4)
@pytest.mark.parametrize(
    ("shape", "dtype", "options", "cause"),
    [
        ((2, 2), "f8", {}, "float64"),
        ((2, 3), "f4", {"channels": 3}, "not 3"),
        ((2, 3), "f4", {"channels": 2}, r"\(2, 3\)"),
        ((2, 2, 2, 2), "f4", {}, r"\(2, 2, 2, 2\)"),
        ((2, 2, 2, 2), "f4", {"layered": True}, r"\[layer\]"),
        ((4,), "f4", {"layered": True}, r"\[layer\]"),
        ((0, 4), "f4", {}, r"\(0, 4\)"),
        ((16385, 1), "u1", {"layered": True}, "16384"),
        ((4,), "i4", {"filter": "linear"}, "int32"),
        ((4,), "f4", {"filter": "cubic"}, "cubic"),
        ((4,), "f4", {"address": "wrap"}, "normalized"),
        ((4,), "f4", {"channels": True}, "channels"),
    ],
)
def test_a_bad_format_is_refused(q, shape, dtype, options, cause):
    with pytest.raises(usmrt.ArgumentError, match=cause):
        q.image(np.zeros(shape, dtype), **options)


@rule(4)
def test_a_bad_layer_size_or_argument_is_refused(q, program):
    image = q.image(np.zeros((2, 3, 4), np.float32), layered=True)
    with pytest.raises(IndexError):
        image[2]
    with pytest.raises(usmrt.ArgumentError, match="image"):
        q.launch(program["edges"], 1, 1, image[True], q.zeros(4, np.float32))
    for wrong in (np.zeros((3, 4), np.float16), np.zeros((4, 3), np.float32)):
        with pytest.raises(usmrt.ArgumentError):
            q.copy(image[0], wrong)
    out = q.zeros(4, np.float32)
    for wrong in (
        out,
        image[0, :2],
        image[:, :, ::-1],
        image.view(np.uint16),
        out.ptr,
        np.zeros(4),
    ):
        with pytest.raises(usmrt.ArgumentError, match="image"):
            q.launch(program["edges"], 1, 1, wrong, out)
