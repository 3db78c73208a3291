"""Structs, pointers stored in memory, and module globals."""

import gc
import warnings

import numpy as np
import pytest

import usmrt

from .support import BLOCK, GRID, KINDS, THREADS, live_allocations, needs, only, rule, source

pytestmark = needs("kernels")
every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
def program(q):
    return q.compile(source("structs"))


@rule(1)
def test_a_struct_has_the_device_compilers_layout(q, program):
    Outer, out = program.struct("Outer"), q.zeros(5, np.uint64)
    q.launch(program["layout"], 1, 1, out, q.zeros(2, Outer))
    offsets = [Outer.dtype.fields[name][1] for name in ("inner", "values", "data", "flag")]
    assert out.to_host().tolist() == [Outer.dtype.itemsize, *offsets]
    assert Outer.dtype["inner"] == program.struct("Inner").dtype


@rule(1)
def test_a_struct_is_passed_by_value(q, program):
    out, data = q.zeros(8), q.asarray(np.float32([0, 1, 6.5]))
    fields = {"id": -3, "inner": (65, 0.5), "values": [1, 2, 3], "data": data[1:], "flag": True}
    for value in (program.struct("Outer")(**fields), fields, tuple(fields.values())):
        q.fill(out, 0)
        q.launch(program["by_value"], 1, 1, out, 7, value, 9)
        assert out.to_host().tolist() == [-3, 65, 0.5, 3, 6.5, 1, 7, 9]


@rule(1)
@every_kind
def test_an_array_of_structs_is_written_by_element_and_by_field(q, program, kind):
    Outer, out = program.struct("Outer"), q.zeros(8)
    values = q.zeros(3, Outer, kind)
    values[1] = Outer(id=4, values=[0, 0, 5], data=q.asarray(np.float32([0, 2.5])))
    values["flag"][...] = True
    values[1].inner.weight = 0.25
    q.launch(program["by_pointer"], 1, 1, out, values, 1)
    assert out[:6].to_host().tolist() == [4, 0, 0.25, 5, 2.5, 1]
    assert (values[0].data, values[1].id) == (0, 4)


@rule(1)
def test_vector_types_and_half_precision(q, program):
    out = q.zeros(4, np.float32)
    q.launch(program["vectors"], 1, 1, out, 10, (1, 2, 3, 4), (100, 200), 0.5)
    assert out.to_host().tolist() == [14, 201, 2.5, 3]


@rule(2)
def test_a_value_that_does_not_fit_a_struct_is_refused(q, program):
    Outer, out = program.struct("Outer"), q.zeros(8)
    for fields, cause in [
        ({"id": 2**20}, "'id'"),
        ({"colour": 1}, "colour"),
        ({"values": [1, 2]}, "3 elements"),
        ({"data": np.zeros(2, np.float32)}, "asarray"),
    ]:
        with pytest.raises(usmrt.ArgumentError, match=cause):
            Outer(**fields)
    with pytest.raises(usmrt.ArgumentError, match="'value'"):
        q.launch(program["by_value"], 1, 1, out, 0, program.struct("Inner")(), 0)
    with pytest.raises(usmrt.PointerError, match=r"'data'.*no live allocation"):
        q.launch(program["by_value"], 1, 1, out, 0, Outer(data=0x1000), 0)
    with pytest.raises(usmrt.Error, match="Missing"):
        program.struct("Missing")


@rule(2)
def test_a_pointer_field_refuses_an_array_of_another_type(q, program):
    with pytest.raises(usmrt.ArgumentError, match=r"'data'.*float64"):
        value = program.struct("Outer")(data=q.zeros(4, np.float64))
        q.launch(program["by_value"], 1, 1, q.zeros(8), 0, value, 0)


@rule(2)
@needs("shared_atomics")
def test_unions_and_bit_fields_are_raw_bytes_and_never_misread(q, program):
    counter = q.asarray(np.uint32([1]))
    with pytest.raises(usmrt.ArgumentError, match="raw bytes"):
        q.launch(program["bit_fields"], 1, 1, counter, (1, 2))
    q.launch(program["through_union"], GRID, BLOCK, np.uint64(counter.device_ptr).tobytes())
    assert counter[0] == 1 + THREADS
    q.launch(program["bit_fields"], 1, 1, counter, np.uint32(77 << 3 | 5).tobytes())
    assert counter[0] == 77


@rule(3)
@every_kind
def test_a_table_of_pointers_reaches_every_kind_of_memory(q, program, kind):
    rows = [q.asarray(np.full(9, i + 1, np.int32), each)[1:] for i, each in enumerate(KINDS)]
    table, out = q.asarray(rows, kind), q.zeros(3, np.int32)
    assert table.dtype == usmrt.pointer
    assert table.to_host().tolist() == [row.device_ptr for row in rows]
    rows[0][...] = 10
    q.launch(program["sum_rows"], 1, 3, out, table, 8)
    assert out.to_host().tolist() == [80, 16, 24]


@rule(4)
@every_kind
@pytest.mark.parametrize("way", ["asarray", "index", "fill", "copy"])
def test_a_stored_pointer_keeps_its_array_alive(q, program, kind, way):
    row, table = q.asarray(np.full(8, 5, np.int32)), q.zeros(1, usmrt.pointer, kind)
    address = row.device_ptr
    if way == "asarray":
        table = q.asarray([row], kind)
    elif way == "index":
        table[0] = row
    elif way == "fill":
        q.fill(table, row)
    else:
        q.copy(table, q.asarray([row]))
    del row
    q.wait()
    out = q.asarray(np.full(8, -1, np.int32))
    assert q.context.pointer_info(address).base == address != out.device_ptr
    q.launch(program["sum_rows"], 1, 1, out, table, 8)
    assert out[0] == 40
    table[0] = None
    assert q.context.pointer_info(address) is None


@rule(4)
def test_arrays_that_point_to_each_other_are_collected(q, k):
    first, second = (q.zeros(1, k.program.struct("Node")) for _ in range(2))
    first[0].next, second[0].next = second, first
    del second
    gc.collect()
    assert q.context.stats.live_allocations == 2
    del first
    assert live_allocations(q.context) == 0


@rule(4)
def test_a_long_list_is_freed_without_recursion(q, k):
    Node, head = k.program.struct("Node"), None
    for _ in range(3000):
        head = q.asarray([Node(next=head)])
    assert q.context.stats.live_allocations == 3000
    del head
    assert live_allocations(q.context) == 0


@rule(4)
def test_a_pointer_to_another_context_cannot_be_stored(q, new_context):
    foreign = usmrt.Queue(context=new_context()).zeros(1)
    with pytest.raises(usmrt.PointerError, match="another context"):
        q.asarray([foreign])


@rule(5)
def test_a_module_global_is_an_array_in_order_with_its_kernels(q, new_queue):
    program = q.compile(source("globals"))
    total, weights = program.variable("total"), program.variable("weights")
    assert (total[()], weights.shape, weights.dtype) == (40, (4,), np.int32)
    new_queue().copy(weights, np.int32([1, 0, 0, 10]))
    q.launch(program["weigh"], 1, 1)
    weights[3] = 100
    q.launch(program["weigh"], 1, 1)
    assert total[()] == 40 + 11 + 101
    assert q.compile(source("globals")).variable("total")[()] == 40
    with pytest.raises(KeyError, match=r"'sum'.*total"):
        program.variable("sum")


@rule(5)
@needs("shared_atomics")
def test_a_global_that_holds_a_pointer_makes_kernels_indirect(q):
    program, counter = q.compile(source("globals")), q.zeros(1, np.uint32)
    program.variable("destination")[...] = counter
    for start in (5, 1000):
        counter[0] = start
        q.launch(program["count_destination"], GRID, BLOCK)
        assert counter[0] == start + THREADS


@rule(6)
def test_atomics_on_host_memory_are_exact_or_warn_once(q, k):
    pair = q.asarray(np.uint32([2**31, 0]), "host")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            q.launch(k.min_and_xor, 3, 67, pair)
    if "host_atomics" in q.device.capabilities:
        xor = np.bitwise_xor.reduce(np.arange(201, dtype=np.uint32) * np.uint32(2654435761))
        assert (pair.to_host().tolist(), caught) == ([5, xor], [])
    else:
        assert [warning.category for warning in caught] == [usmrt.HostAtomicsWarning]
        assert "host memory" in str(caught[0].message)


@rule(7)
def test_indirect_takes_only_true_or_live_arrays(q, k):
    counter, freed = q.zeros(1, np.uint32), q.zeros(1, np.uint32)
    freed.free()
    with pytest.raises(usmrt.ArgumentError, match=r"indirect.*'all'"):
        q.launch(k.count_at, 1, 1, counter.device_ptr, indirect="all")
    with pytest.raises(usmrt.PointerError, match="freed"):
        q.launch(k.count_at, 1, 1, counter.device_ptr, indirect=[counter, freed])
    assert only(counter) == 0
