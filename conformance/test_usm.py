"""Unified shared memory, after section 4.8 of SYCL 2020."""

import numpy as np
import pytest

import usmrt

from .support import KINDS, load_basics, needs, only, over, rule

every_kind = pytest.mark.parametrize("kind", KINDS)
PADDED = np.dtype([("tag", "u1"), ("weight", "f8"), ("pair", "i2", (2,))], align=True)
DTYPES = ["?", "i1", "u2", "f2", "i8", "c16", "S3", "U2", "M8[s]", "V5", "g", PADDED]


def malloc(q, kind, *layout):
    return getattr(q, f"malloc_{kind}")(*layout)


@rule(1)
@every_kind
def test_an_allocation_has_the_shape_dtype_and_kind_asked_for(q, kind):
    a = malloc(q, kind, (3, 5), np.int16)
    assert (a.shape, a.dtype, a.size, a.nbytes, a.kind) == ((3, 5), np.int16, 15, 30, kind)
    assert a.device is q.device
    assert a.ptr == a.device_ptr


@rule(2)
@every_kind
def test_allocations_are_aligned_and_disjoint(q, kind):
    sizes = [1, 3, 63, 64, 65, 1000, 4096, 4097, 70_001, 3 << 20] * 2
    arrays = [malloc(q, kind, size, np.uint8) for size in sizes]
    assert [a.device_ptr % 64 for a in arrays] == [0] * len(arrays)
    for value, a in enumerate(arrays):
        q.fill(a, value)
    assert [only(a) for a in arrays] == list(range(len(arrays)))


@rule(3)
@every_kind
def test_any_address_inside_an_allocation_finds_it(q, kind):
    arrays = [malloc(q, kind, size, np.uint8) for size in (1, 100, 100, 5000, (2 << 20) + 1)]
    for a in arrays:
        for offset in (0, a.nbytes // 2, a.nbytes - 1):
            info = q.context.pointer_info(a.device_ptr + offset)
            assert (info.base, info.nbytes, info.kind) == (a.device_ptr, a.nbytes, kind)
            assert info.device is q.device


@rule(3)
@every_kind
def test_no_other_address_finds_one(q, new_context, kind):
    a, pageable = malloc(q, kind, 100, np.uint8), np.zeros(8)
    address = a.device_ptr
    for outside in (0, -1, 2**64, address + 100, pageable.ctypes.data):
        assert q.context.pointer_info(outside) is None
    assert new_context().pointer_info(address) is None
    a.free()
    assert q.context.pointer_info(address) is None
    with pytest.raises(usmrt.ArgumentError, match="0x10"):
        q.context.pointer_info("0x10")


@rule(4)
@pytest.mark.parametrize("kind", ["shared", "host"])
def test_the_host_views_shared_and_host_memory_in_place(q, kind):
    a = q.zeros(10, np.int32, kind)
    view = a.numpy()
    view[3] = 7
    assert view.ctypes.data == np.asarray(a).ctypes.data == a.device_ptr
    assert a[3] == 7
    a[4] = 8
    assert view[4] == 8


@rule(4)
def test_bytes_gives_an_arrays_raw_bytes(q):
    data = np.arange(4, dtype=np.int32)
    assert bytes(q.asarray(data)) == data.tobytes()


@rule(4)
def test_the_host_reaches_device_memory_only_by_copying(q):
    a = q.asarray(np.arange(10), "device")
    for view in (a.numpy, lambda: np.asarray(a)):
        with pytest.raises(usmrt.PointerError, match="to_host"):
            view()
    a[2] = -1
    copy = a.to_host()
    copy[3] = -2
    assert (a[2], a[3]) == (-1, 3)


@rule(5)
@every_kind
def test_kernels_read_and_write_every_kind(q, k, kind):
    a = q.asarray(np.arange(1000, dtype=np.int32), kind)
    over(q, k.add, a, 5)
    assert a.to_host().tolist() == list(range(5, 1005))


@rule(6)
@every_kind
@pytest.mark.parametrize("size", [100, 300_000])
def test_zeros_clears_memory_that_was_used_before(new_context, kind, size):
    q = usmrt.Queue(context=new_context(check=False))  # check mode delays reuse
    for _ in range(3):
        a = q.zeros(size, np.int32, kind)
        assert only(a) == 0
        q.fill(a, -1).wait()
        del a


@rule(6)
@every_kind
def test_asarray_copies_any_plain_dtype(q, kind):
    for dtype in map(np.dtype, DTYPES):
        data = np.arange(7).astype(dtype) if dtype.kind != "V" else np.zeros(7, dtype)
        if dtype.kind == "V":
            data.view(np.uint8)[:] = np.arange(data.nbytes) % 100
        a = q.asarray(data, kind)
        assert a.dtype == dtype
        assert np.array_equal(a.to_host(), data)
        assert np.array_equal(q.zeros(3, dtype, kind).to_host(), np.zeros(3, dtype))


@rule(6)
@every_kind
def test_asarray_takes_any_layout_and_keeps_no_link_to_it(q, kind):
    base = np.arange(24.0).reshape(2, 3, 4)
    read_only = np.broadcast_to(base[0, 0], (5, 4))
    for data in (base.T, base[:, ::-1, ::2], read_only, base.astype(">f8"), [[1, 2], [3, 4]]):
        assert np.array_equal(q.asarray(data, kind).to_host(), data)
    a = q.asarray(base, kind)
    base[...] = -1
    assert a[1, 2, 3] == 23


@rule(7)
@every_kind
@pytest.mark.parametrize("shape", [0, (0, 3), (3, 0)])
def test_an_empty_array_works_everywhere(q, kind, shape):
    a, empty = malloc(q, kind, shape, np.float32), np.zeros(shape, np.float32)
    for event in (q.fill(a, 1), q.copy(a, empty), q.copy(empty, a), q.copy(a, a), q.prefetch(a)):
        event.wait()
    a[...] = 1
    for same in (a, a[:], q.zeros(shape, np.float32, kind), q.asarray(empty, kind)):
        assert (same.to_host().shape, same.nbytes, same.kind) == (empty.shape, 0, kind)
    a.free()


@rule(7)
@every_kind
def test_an_array_with_no_dimensions_holds_one_value(q, kind):
    a = q.zeros((), np.int32, kind)
    assert (a.shape, a.size, a[()]) == ((), 1, 0)
    q.fill(a, 4)
    out = np.zeros((), np.int32)
    q.copy(out, a).wait()
    a[...] = 5
    assert (out, a.to_host().shape, a[()]) == (4, (), 5)
    q.copy(a, out)
    assert (a[()], q.asarray(2.5, kind)[()]) == (4, 2.5)


@rule(7)
@every_kind
def test_an_array_of_one_element_is_as_true_as_that_element(q, kind):
    for shape in ((), 1):
        flag = q.zeros(shape, np.int32, kind)
        assert not flag
        q.fill(flag, 2)
        assert flag and (int(flag), float(flag)) == (2, 2.0)
    with pytest.raises(usmrt.ArgumentError, match="one element, not of 3"):
        bool(q.zeros(3, np.int32, kind))


@rule(8)
@every_kind
def test_slices_of_slices_share_memory_as_numpys_do(q, kind):
    model = np.arange(120, dtype=np.int32).reshape(4, 5, 6)
    a = q.asarray(model, kind)
    selections = [
        lambda x: x[1],
        lambda x: x[1:][1:, 2][::-1],
        lambda x: x[..., ::2][:, 1:4][2],
        lambda x: x.T[1:5:2, None, -1],
        lambda x: x.reshape(20, 6)[3:17][::5, 4:],
        lambda x: x.view(np.uint16)[2, 1:3, 3:9],
        lambda x: x[2:2],
    ]
    for value, select in enumerate(selections, 1000):
        part, expected = select(a), select(model)
        assert isinstance(part, usmrt.Array)
        assert np.array_equal(part.to_host(), expected)
        if expected.size:
            assert part.device_ptr - a.device_ptr == expected.ctypes.data - model.ctypes.data
        part[...] = expected[...] = value
        assert np.array_equal(a.to_host(), model)


@rule(8)
@every_kind
def test_a_bad_index_or_value_changes_nothing(q, kind):
    a = q.zeros((2, 3), np.int32, kind)
    for key in (2, (0, -4), (0, 0, 0), 1.5):
        with pytest.raises(IndexError) as caught:
            a[key] = 1
        assert isinstance(caught.value, usmrt.ArgumentError)
    for value in ([1, 2], "text", 2**40):
        with pytest.raises(usmrt.ArgumentError):
            a[0] = value
    assert only(a) == 0


@rule(9)
@every_kind
@pytest.mark.parametrize(
    ("shape", "dtype", "error", "names"),
    [
        (-1, "f4", usmrt.ArgumentError, "-1"),
        ((-2, -2), "f4", usmrt.ArgumentError, "-2"),
        (2.5, "f4", usmrt.ArgumentError, "2.5"),
        (4, object, usmrt.ArgumentError, "object"),
        (4, "no such", usmrt.ArgumentError, "no such"),
        ((2**40, 2**40), "f8", usmrt.AllocationError, str(2**40)),
        (2**55, "u1", usmrt.AllocationError, f"{2**55:,}"),
    ],
    ids=["negative", "two negative", "fraction", "object", "unknown", "overflow", "impossible"],
)
def test_a_bad_size_or_dtype_is_refused(q, kind, shape, dtype, error, names):
    with pytest.raises(error, match=names):
        malloc(q, kind, shape, dtype)
    assert only(q.zeros(4, np.int32, kind)) == 0


@rule(10)
@every_kind
def test_a_freed_array_is_refused_everywhere(q, kind):
    a, other = q.zeros(8, np.int32, kind), q.zeros(8, np.int32, kind)
    part = a[2:]
    a.free()
    uses = [
        a.free, part.free, a.to_host, part.to_host, a.numpy, lambda: a[0], lambda: a.ptr,
        lambda: a.__setitem__(0, 1), lambda: q.fill(a, 1), lambda: q.prefetch(a),
        lambda: q.copy(other, a), lambda: q.copy(a, other), lambda: q.copy(np.zeros(8, "i4"), a),
    ]  # fmt: skip
    for use in uses:
        with pytest.raises(usmrt.PointerError, match="freed"):
            use()
    q.fill(other, 3)
    assert only(other) == 3


@rule(11)
def test_an_array_of_another_context_is_refused(q, new_context):
    foreign, own = usmrt.Queue(context=new_context()).zeros(4), q.zeros(4)
    for use in (
        lambda: q.fill(foreign, 1),
        lambda: q.copy(own, foreign),
        lambda: q.copy(foreign, own),
        lambda: q.prefetch(foreign),
    ):
        with pytest.raises(usmrt.PointerError, match="another context"):
            use()
    assert only(q.asarray(foreign)) == 0


@rule(12)
@every_kind
def test_prefetch_and_advice_never_change_the_data(q, kind):
    a = q.asarray(np.arange(5000), kind)
    for advice in ("read_mostly", "preferred_location", "accessed_by"):
        q.advise(a, advice)
        q.prefetch(a[100:])
        a[0] += 1
        q.advise(a[7:9], f"unset_{advice}").wait()
    assert a.to_host().tolist() == [3, *range(1, 5000)]
    with pytest.raises(usmrt.ArgumentError, match=r"read_mostly.*'often'"):
        q.advise(a, "often")


@rule(13)
def test_a_device_describes_itself(q):
    device = q.device
    assert device in usmrt.devices()
    assert usmrt.Device(device.selector.upper()) is device
    assert device.name and device.selector.startswith(f"{device.platform}:")
    assert device.compute_units >= 1
    assert device.max_block_size % device.warp_size == 0


@rule(13)
def test_an_unknown_device_lists_the_known_ones(q):
    for selector in ("no-such-platform", f"{q.device.platform}:999", f"{q.device.platform}:-1"):
        with pytest.raises(usmrt.DeviceError, match=q.device.selector):
            usmrt.Device(selector)


@rule(13)
@pytest.mark.parametrize("option", ["prefetch", "migration", "check", "memory_limit"])
def test_a_bad_context_option_is_named(new_context, option):
    with pytest.raises(usmrt.ArgumentError, match=f"{option}.*'sometimes'"):
        new_context(**{option: "sometimes"})


@rule(14)
@needs("check")
def test_check_mode_reports_a_write_past_an_allocation(new_context):
    q = usmrt.Queue(context=new_context(check=True))
    k, a = load_basics(q), q.zeros(60, np.int32)
    with pytest.raises(usmrt.KernelError, match=r"store.*out of bounds"):
        q.launch(k.store, 1, 64, a, 1, 64).wait()
    over(q, k.store, a, 2)
    assert only(a) == 2
