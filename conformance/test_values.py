"""Values on their way to a kernel or to memory, and arrays as Python objects."""

import collections
import copy
import datetime
import pickle
import threading
from fractions import Fraction

import numpy as np
import pytest

import usmrt

from .support import KINDS, ints, needs, only, rule, source

every_kind = pytest.mark.parametrize("kind", KINDS)
with_kernels = needs("kernels")
XYZ = np.dtype([(name, "f4") for name in "xyz"])


@pytest.fixture
def program(q):
    return q.compile(source("values"))


def result_of(q, kernel, dtype, *args):
    out = q.zeros(1, dtype)
    q.launch(kernel, 1, 1, out, *args)
    return out.item()


@rule(1)
@pytest.mark.parametrize(
    ("dtype", "values", "cause"),
    [
        ("i4", [1, 2.5], "2.5.*integer"),
        ("i4", np.array([1, 2.5]), "integer.*2.5"),
        ("i4", np.array([1, 2**40]), f"range.*{2**40}"),
        ("u1", np.array([1, -1]), "range.*-1"),
        ("?", [1, 2], "0 to 1"),
        ("f4", np.array([1, 1e300]), "overflows.*1e"),
        ("f4", np.array([1, 2j]), "complex.*2j"),
        ("f4", [1, None], "None"),
        ("f4", ["1", "2"], "real number"),
        ("f4", np.ma.array([1, 2], mask=[0, 1]), "masked.*filled"),
        ("f4", [1, [2]], "differ in length"),
        ("S2", [b"ab", b"abc"], "abc"),
        ("U2", [1, 2], "U2"),
        ("M8[s]", np.array([1000, 1001], "M8[ms]"), "exactly"),
        ("m8[s]", np.array([1, 2], "M8[s]"), "datetime64"),
        (usmrt.pointer, np.array([0.0, 64.0]), "addresses"),
        ("m8[us]", [datetime.timedelta(1), datetime.timedelta.max], "999999999.*exactly"),
        ("M8[ns]", ["2000-01-01", "3000-01-01T00:00:00.000000001"], "3000.*does not reach"),
        ("i4", collections.UserList([1, np.ma.masked]), "masked"),
    ],
)
def test_a_refusal_names_the_value_and_stores_nothing(q, dtype, values, cause):
    a = q.zeros(2, dtype)
    with pytest.raises(usmrt.ArgumentError, match=cause):
        a[...] = values
    assert not any(bytes(a))
    with pytest.raises(usmrt.ArgumentError, match=cause):
        q.asarray(values, dtype=dtype)


@rule(1)
def test_values_that_keep_their_meaning_are_converted(q):
    day, past_tie = datetime.date(2020, 1, 2), 2**53 + 2**30
    for dtype, values, wanted in [
        ("i4", np.array([1.0, -2.0]), [1, -2]),
        ("i8", [2**53 + 1, 2.0], [2**53 + 1, 2]),
        ("f4", np.ma.array([1, 2]), [1, 2]),
        ("f4", np.array([1, 2], ">i2"), [1, 2]),
        ("c8", [1, 2j], [1, 2j]),
        ("u1", [range(2), np.array([2, 3])], [[0, 1], [2, 3]]),
        ("f8", [q.asarray(1.5), 2], [1.5, 2]),
        ("S3", ["a", b"bc"], [b"a", b"bc"]),
        ("M8[D]", [day, "2020-01-02"], [day, day]),
        (("f4", 3), [[1, 2, 3]], [[1, 2, 3]]),
        ("i8", [collections.UserList([2**53 + 1, 2.0])], [[2**53 + 1, 2]]),
        ("g", [2**63 + 1], [np.longdouble(2**63) + 1]),
        ("V2", np.array([1], ">u2"), [np.uint16(1).tobytes()]),
        ("M8[ns]", ["1969-12-31T23:59:59.999999999", "NaT"], [-1, None]),
        # Just past a tie, and on it once it is a double.
        ("f4", [2**53 + 2**29 + 1, np.int64(-(2**53) - 2**29 - 1)], [past_tie, -past_tie]),
        ("f2", [1 + Fraction(1, 2**11) + Fraction(1, 2**80)], [1 + 2**-10]),
        ("i8", [np.ones(1, "f2")] * 99 + [np.array([2**53 + 1])], [[1]] * 99 + [[2**53 + 1]]),
        ("i8", [np.float32(1)] * 99 + [np.int64(2**53 + 1)], [1] * 99 + [2**53 + 1]),
        ("i2", list(np.arange(200.0).reshape(100, 2)), np.arange(200).reshape(100, 2).tolist()),
    ]:
        assert q.asarray(values, dtype=dtype).to_host().tolist() == wanted


@rule(1)
def test_numpys_guess_at_a_dtype_changes_no_value(q):
    masked = np.ma.array([1, 2], mask=[0, 1])
    for values, cause in [
        ([2**63 + 1, -1], "rounds"),
        ([2**53 + 1, 1j], "complex128, which rounds"),
        ([1, "a"], "for 1"),
        (collections.UserList([1, "a"]), "for 1"),
        ([masked.data] * 99 + [masked], "masked"),
        (masked, "masked"),
        ([masked, masked], "masked"),
    ]:
        with pytest.raises(usmrt.ArgumentError, match=cause):
            q.asarray(values)
    with pytest.raises(usmrt.ArgumentError, match="masked"):
        q.copy(q.zeros(2, masked.dtype), masked)


@rule(1)
def test_an_array_field_in_another_byte_order_is_converted_or_refused(q):
    foreign = np.array([([1, 2],)], [("pair", ">i4", 2)])
    assert q.asarray(foreign)[0].pair.tolist() == [1, 2]
    assert q.asarray(foreign, dtype=[("pair", "i4", 2)])[0].pair.tolist() == [1, 2]
    with pytest.raises(usmrt.ArgumentError, match="byte order"):
        q.zeros(1, foreign.dtype)


@rule(1)
@every_kind
def test_listed_fields_take_values_of_their_own_types(q, kind):
    a = q.asarray([(1, 2, 3)] * 2, kind, dtype=[("x", "f4"), ("n", "i4"), ("y", "f4")])
    with pytest.raises(usmrt.ArgumentError, match=r"'n' is 1\.5"):
        a[["n", "y", "x"]] = (1.5, 2, 2)
    a[["y", "n"]] = (0.5, 7)
    assert a.to_host().tolist() == [(1, 7, 0.5)] * 2


@rule(1)
@every_kind
@pytest.mark.parametrize("width", [2, 1 << 15], ids=["narrow", "wide"])
def test_lists_and_masks_select_as_in_numpy(q, kind, width):
    model = np.arange(6 * width, dtype=np.int32).reshape(6, width)
    a = q.asarray(model, kind)
    keys = [[4, -6], [1, 1], np.uint8([5]), [], [True, False] * 3, ([0, 1], [1, 0]), np.array(2)]
    for number, key in enumerate(keys):
        for ours, theirs in ((a, model), (a[::-1], model[::-1])):
            assert np.array_equal(ours[key], theirs[key])
            ours[key] = theirs[key] = theirs[key][::-1] + number
    with pytest.raises(IndexError):
        a[[0, 6]] = 0
    assert np.array_equal(a.to_host(), model)


@rule(1)
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "device"])
def test_a_store_through_a_mask_leaves_the_other_elements_to_other_threads(q, kind):
    a = q.zeros(1 << 16, np.int32, kind)

    def count(index):
        mask = np.arange(a.size) == index
        for _ in range(100):
            a[mask] = a[index] + 1

    threads = [threading.Thread(target=count, args=(index,)) for index in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert a[:2].to_host().tolist() == [100, 100]


@rule(1)
def test_pointers_that_are_read_from_a_table_stay_pointers(q):
    first, second = ints(q, 1), ints(q, 2)
    addresses = [first.device_ptr, second.device_ptr]
    table, spread = q.asarray([first, second]), q.zeros(3, usmrt.pointer)
    assert second in table and (table == first).tolist() == [True, False]
    spread[[2, 0]] = table
    assert spread.to_host().tolist() == [addresses[1], 0, addresses[0]]
    again = q.asarray(list(table))
    del first, second, table, spread
    q.wait()
    assert [q.context.array_at(address, np.int32).item() for address in again] == [1, 2]


@rule(1)
def test_an_operator_in_place_changes_the_memory_or_is_refused(q):
    a = same = q.asarray(np.int32([1, 2]))
    a += np.int32([1, 1])
    a *= np.float64(2)
    a[1:] -= np.ones(1)
    with pytest.raises(usmrt.ArgumentError, match="integer"):
        a /= np.float64(2)
    with pytest.raises(usmrt.ArgumentError, match="no arithmetic"):
        a += 1
    with pytest.raises(TypeError):
        np.add(1, 1, out=a)
    assert a is same and a.to_host().tolist() == [4, 5]
    assert (np.ones(2) + a).tolist() == [5, 6] and np.sum(a, where=q.asarray([False, True])) == 5


@rule(1)
@with_kernels
@every_kind
def test_operators_and_masks_see_a_bfloat16_as_its_number(q, program, kind):
    Box = program.struct("Box_bfloat16")
    a = q.asarray([1, 2], kind, dtype=Box.dtype["value"])
    assert (np.array([1.0, 2.0]) == a).all() and (a == a.to_host()).all()
    assert (np.max(a), (np.ones(2) * a).tolist()) == (2, [1, 2])
    a[a > 1] *= 2
    a += np.float32(1)
    assert a[[0, 1]].tolist() == [2, 5]
    assert Box(value=0.0) == Box(value=-0.0)
    past_tie = 2**60 + 2**52 + 1
    for values in ([past_tie], np.array([past_tie])):
        assert q.asarray(values, dtype=a.dtype).item() == 2**60 + 2**53


@rule(1)
@with_kernels
def test_a_bfloat16_reads_as_its_number_and_a_uint16_holds_its_bits(q, program):
    Box = program.struct("Box_bfloat16")
    a = q.asarray([1.5, -2], dtype=Box.dtype["value"])
    assert (a[0], a[1:].item(), float(a[1:]), Box(value=3).value) == (1.5, -2, -2, 3)
    assert a.to_host().tolist() == [0x3FC0, 0xC000]
    assert q.asarray(a, dtype="f4").to_host().tolist() == [1.5, -2]
    a[...] = np.array([0x4040, 0], np.uint16)
    assert (a == [3, 0]).all()
    assert result_of(q, program["echo_bfloat16"], a.dtype, a[0]) == 3
    with pytest.raises(usmrt.ArgumentError, match="bits"):
        q.launch(program["echo_bfloat16"], 1, 1, a, a.to_host()[0])
    assert np.asarray(a, np.float32).tolist() == [3, 0] and np.asarray(a, np.uint16)[0] == 0x4040
    with pytest.raises(BufferError):  # which NumPy would prefer, from Python 3.12
        a.__buffer__(4)
    boxes = q.asarray([Box(value=1.5, items=(2, 4))])
    assert boxes.item()[1] == boxes[0].item()[1] == 1.5
    assert repr(boxes).endswith("struct(before, value, items): [(0, 1.5, [2., 4.])]>")


@rule(2)
@with_kernels
def test_a_complex_number_fits_a_struct_of_its_two_parts(q, program):
    for name in ("complex64", "complex128"):
        for value in (1 + 2j, np.complex64(1 + 2j), np.array([1 + 2j]), (1, 2)):
            assert result_of(q, program[f"echo_{name}"], name, value) == 1 + 2j
    twiddle = program.variable("twiddle")
    twiddle[...] = np.array([1 + 2j, 3 + 4j], "c8")
    assert twiddle.to_host().tolist() == [(1, 2), (3, 4)]
    assert q.asarray(twiddle, dtype="c16").to_host().tolist() == [1 + 2j, 3 + 4j]
    assert (complex(twiddle[0]), complex(twiddle[1:])) == (1 + 2j, 3 + 4j)
    for convert in (int, float):
        with pytest.raises(usmrt.ArgumentError, match="real number"):
            convert(twiddle[1:])
    with pytest.raises(usmrt.ArgumentError, match="last axis"):
        twiddle[...] = np.array([1.0, 2.0])
    backwards = q.asarray([1 + 2j], dtype=program.struct("Backwards"))
    assert result_of(q, program["real_at"], "f4", backwards) == 1
    with pytest.raises(usmrt.ArgumentError, match="complex64"):
        result_of(q, program["real_at"], "f4", q.asarray(np.complex64([1 + 2j])))
    with pytest.raises(usmrt.ArgumentError, match="a, b"):
        result_of(q, program["first_of"], "f4", 1j)


@rule(2)
@with_kernels
def test_fields_go_by_name_and_are_never_swapped(q, program):
    Pair, swapped = program.struct("Pair"), np.array([(2, 1)], [("b", "f4"), ("a", "f4")])
    named = collections.namedtuple("named", "b a")(2, 1)
    for value in (swapped, swapped[0], named, q.asarray(swapped)[0]):
        assert result_of(q, program["first_of"], "f4", value) == 1
    assert result_of(q, program["first_at"], "f4", q.asarray(swapped, dtype=Pair)) == 1
    with pytest.raises(usmrt.ArgumentError, match="dtype"):
        result_of(q, program["first_at"], "f4", q.asarray(swapped))
    with pytest.raises(usmrt.ArgumentError, match="cannot copy"):
        q.copy(q.zeros(1, Pair), swapped)
    with pytest.raises(usmrt.ArgumentError, match="fields a, b, not b, c"):
        q.asarray(swapped.view([("b", "f4"), ("c", "f4")]), dtype=Pair)
    assert q.asarray(np.array([(1, 2)], "i1,f8"), dtype=Pair).item() == (1, 2)

    out = q.zeros(1, "f4")
    with q.capture() as graph:
        node = q.launch(program["first_of"], 1, 1, out, named)
    node.update(grid=1)
    q.replay(graph)
    assert out.item() == 1


@rule(2)
@with_kernels
def test_records_made_in_numpy_are_laid_out_again(q, program):
    for at in (XYZ, ("f4", 3)):
        packed = np.array(
            [(0, 0, (0, 0, 0)), (1, 2, (0, 0, 4))], [("tag", "i1"), ("weight", "f8"), ("at", at)]
        )
        converted = q.asarray(packed, dtype=program.struct("Mixed"))
        assert result_of(q, program["sum_at"], "f8", converted) == 7
        with pytest.raises(usmrt.ArgumentError, match="dtype"):
            result_of(q, program["sum_at"], "f8", q.asarray(packed))
    record = np.arange(3.0).view([(name, "f8") for name in "xyz"])
    assert result_of(q, program["last_of"], "f8", record) == 2


@rule(2)
def test_a_last_axis_of_numbers_becomes_the_fields(q):
    points = q.asarray(np.float32([[1, 2, 3], [4, 5, 6]]), dtype=XYZ)
    assert points.to_host().tolist() == [(1, 2, 3), (4, 5, 6)]
    points[1] = [7, 8, 9]
    assert points[1] == (7, 8, 9) and points[0] != (7, 8, 9)
    for values in (np.zeros(2), np.zeros(3), np.zeros((2, 2)), 1, [1, 2, 3]):
        with pytest.raises(usmrt.ArgumentError):
            points[...] = values
    points[...] = 0
    assert not any(bytes(points))


@rule(3)
@with_kernels
@every_kind
def test_a_kept_struct_value_does_not_erase_a_kernels_result(q, program, kind):
    counters, trees = (q.zeros(1, program.struct(name), kind) for name in ("Counter", "Tree"))
    counter, before, w = counters[0], copy.copy(counters[0]), trees[0].w
    q.launch(program["hit"], 1, 1, counters)
    counter.hits += 1
    assert (counters[0].hits, before.hits) == (101, 0)
    q.launch(program["hit"], 1, 1, counters)
    counters[...] = counter
    assert counters[0].hits == 201
    q.launch(program["grow"], 1, 1, trees)
    w[1] += 1
    assert trees[0].w.tolist() == [100, 101, 0]


@rule(3)
@with_kernels
@every_kind
def test_array_fields_write_through(q, program, kind):
    trees = q.zeros(2, program.struct("Tree"), kind)
    trees[0].w[1] = 3
    trees[0].v[::2] = [4, 5]
    trees[0].v += 1
    trees[0].uv[-1].y = 6
    trees[0].grid[1][0], trees[0].grid[0, 1] = 7, 8
    trees[0].child[1] = trees[1:]
    seen = trees.to_host()[0]
    assert (seen["w"].tolist(), seen["v"].tolist()) == ([0, 3, 0], [5, 1, 6])
    assert (seen["uv"].tolist(), seen["grid"].tolist()) == ([(0, 0), (0, 6)], [[0, 8], [7, 0]])
    assert seen["child"].tolist() == [0, trees[1:].device_ptr]
    assert (trees[0].w * 2).sum() == 6 and len(trees[0].w) == 3
    with pytest.raises(IndexError):
        trees[0].w[3] = 1
    with pytest.raises(ValueError, match="read-only"):
        trees[0].w[:2][0] = 1


@rule(3)
@every_kind
def test_no_write_to_an_array_field_goes_to_a_copy(q, kind):
    class One:
        def __index__(self):
            return 1

    rows = q.zeros((2, 2), [("w", "f4", 5), ("m", "i1", (2, 2))], kind)
    rows[One()][0].m[One()][0] = -1
    rows[1, np.array(0)].w[[4, 0, 1, 3]] = [1, 2, 3, 4]
    field, other = rows[1, 0].w, rows[0, 0].w
    np.add.at(field, [2, 2], 2.5)
    np.divmod(field, 2, out=(other, field))
    seen = rows.to_host()
    assert seen["w"][:, 0].tolist() == [[1, 1, 2, 2, 0], [0, 1, 1, 0, 1]]
    assert bytes(rows[1, 0].m) == seen["m"][1, 0].tobytes() == b"\0\0\xff\0"
    with pytest.raises(usmrt.ArgumentError, match="copy"):
        np.asarray(field, copy=False)


@rule(3)
@with_kernels
def test_a_value_of_its_own_has_the_same_fields(q, program):
    tree = program.struct("Tree")(item=1, v=[4, 5, 6])
    tree.w[2], tree.uv[0].x = 2, 3
    tree.child[:] = [None, q.asarray([program.struct("Tree")(item=10)])]
    tree.w, tree.v = tree.v, tree.w
    assert (list(tree.w), list(tree.v), tree.uv[0].x, tree.item) == ([4, 5, 6], [0, 0, 2], 3, 1)
    assert result_of(q, program["sum_tree"], "i4", q.asarray([tree])) == 11


@rule(3)
@every_kind
def test_swapping_structs_swaps_them(q, kind):
    points = q.asarray([(1, 1, 1), (2, 2, 2), (3, 3, 3)], kind, dtype=XYZ)
    points[0], points[1] = points[1], points[0]
    assert points["x"].to_host().tolist() == [2, 1, 3]
    first, middle, last = points
    points[::2] = (9, 9, 9)
    middle.y = last.y = 7  # only the one that is still in its place
    assert (first.x, last.item()) == (2, (3, 7, 3))
    assert points.to_host().tolist() == [(9, 9, 9), (1, 7, 1), (9, 9, 9)]
    points[[1]] = first
    points.free()
    assert middle.item() == (1, 7, 1)


@rule(4)
@every_kind
def test_comparing_an_array_compares_its_elements(q, kind):
    flag, a = q.asarray(np.int32(1), kind), q.asarray(np.int32([0, 5, 0]), kind)
    assert flag == 1 and flag != 0 and 0 < flag <= 1 and flag == q.asarray(1.0)
    assert not (flag != 1 or flag > 1 or flag == None)  # noqa: E711
    a[a == 0] = 7
    a[q.asarray([False, True, False], kind)] = 6
    assert (a == np.int32([7, 6, 7])).all() and 6 in a
    assert np.int32(1) == flag and (np.int32([7, 7, 7]) > a).tolist() == [False, True, False]
    point = q.asarray((1, 2, 3), kind, dtype=XYZ)
    assert point[()] == point
    assert {a: 1, flag: 2}[flag] == 2
    assert complex(q.asarray(1 + 2j, kind)) == 1 + 2j
    with pytest.raises(TypeError):
        float(q.asarray(1 + 2j, kind))


@rule(5)
@with_kernels
def test_every_object_pickles_and_copies_or_refuses(q, k):
    def through_pickle(value):
        return pickle.loads(pickle.dumps(value))

    Node, a = k.program.struct("Node"), ints(q, 3)
    with q.capture() as graph:
        node = q.fill(a, 1)
    for value in (q, q.context, k.program, k.add, q.barrier(), graph, node):
        assert copy.copy(value) is value
        for duplicate in [through_pickle, copy.deepcopy][: 1 if value is k.add else 2]:
            with pytest.raises(usmrt.ArgumentError, match=type(value).__name__):
                duplicate(value)
    assert copy.deepcopy(k.add) is k.add
    for value in (a, Node(next=q.zeros(1, Node))):
        with pytest.raises(usmrt.ArgumentError, match="pickled"):
            through_pickle(value)
    for duplicate in (copy.copy, copy.deepcopy):
        duplicate(a)[...] = 4
        assert (only(a), only(duplicate(a))) == (3, 3)
    plain = [q.device, q.context.stats, k.add.params, k.add.attributes, Node(count=5)]
    for duplicate in (through_pickle, copy.copy, copy.deepcopy):
        assert [duplicate(value) for value in plain] == plain
        holder = q.asarray([duplicate(Node)(next=q.zeros(1, Node))])
        assert q.context.pointer_info(holder[0].next) is not None
        error = duplicate(usmrt.CompileError("it failed", "the log"))
        assert (str(error), error.log) == (
            str(usmrt.CompileError("it failed", "the log")),
            "the log",
        )


@rule(6)
@every_kind
def test_an_arrays_repr_has_its_values_unless_that_needs_a_wait(q, kind, hold_transfers):
    a = q.asarray(np.arange(3, dtype=np.int32), kind)
    q.wait()
    assert repr(a) == f"<usmrt.Array {kind} (3,) int32: [0 1 2]>"
    with hold_transfers(q):
        q.fill(a, 7)
        assert repr(a) == f"<usmrt.Array {kind} (3,) int32, pending>"
    q.wait()
    assert repr(a).endswith("[7 7 7]>")
    a.free()
    assert repr(a) == "<usmrt.Array freed (3,) int32>"


@rule(6)
@every_kind
def test_a_long_array_is_shown_as_numpy_shows_it(q, kind):
    model = np.arange(24000.0).reshape(2, 100, 120)
    a = q.asarray(model, kind)
    q.wait()
    for select in (lambda x: x, lambda x: x.reshape(-1), lambda x: x[1, ::-2].T):
        assert repr(select(a)).endswith(np.array2string(select(model)) + ">")


@rule(6)
def test_a_repr_leaves_an_error_for_the_next_wait(q):
    a = q.zeros(1, np.int32, "device")
    q.host_task(lambda: 1 / 0)
    event = q.fill(a, 1)
    while not event.done:
        pass
    assert "pending" in repr(a)
    with pytest.raises(ZeroDivisionError):
        q.wait()


@rule(7)
@every_kind
def test_item_copy_and_the_like_are_as_in_numpy(q, kind):
    a = q.asarray(np.arange(6, dtype=np.int16).reshape(2, 3), kind).T
    duplicate, zeros, empty = a.copy(), q.zeros_like(a), q.empty_like(a)
    a[...] = -1
    assert duplicate.to_host().tolist() == [[0, 3], [1, 4], [2, 5]] and only(zeros) == 0
    for each in (duplicate, zeros, empty):
        assert (each.shape, each.dtype, each.kind, each.strides) == ((3, 2), "i2", kind, (4, 2))
    assert q.zeros_like(np.ones(2, "f4"), "device").kind == "device"
    assert type(duplicate[2:, 1].item()) is int and duplicate[2:, 1].item() == 5
    with pytest.raises(usmrt.ArgumentError, match="not of 6"):
        a.item()
    assert f"{duplicate[2:, 1]:.1f}" == "5.0" and 5 in duplicate and 6 not in duplicate
    with pytest.raises(usmrt.ArgumentError, match=r"\[18446744073709551616\] cannot be made"):
        q.asarray([2**64])
