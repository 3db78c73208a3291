"""What a kernel reads, writes and follows, however the pointer reaches the access."""

import random

import pytest

from usmrt.compiler import spirv
from usmrt.compiler.spirv.effects import effects_of

from .assembler import kernel

PARAMS = "a:global b:global s:own_pair n:u64 box:to_global"
A, B, FIRST, LAST, BOX = (0, 0), (1, 0), (2, 0), (2, 16), (4, 0)
IDENTITY = """same = Function global 0 signature; x = FunctionParameter global; start = Label
    ReturnValue x; FunctionEnd"""

# Each takes the pointer {p} to {q} by another way. {n} makes its other names unique.
ROUTES = [
    "{q} = PtrAccessChain global {p} i",
    "g{n} = PtrCastToGeneric generic {p}; {q} = GenericCastToPtrExplicit global g{n} 5",
    "w{n} = ConvertPtrToU u64 {p}; x{n} = IAdd u64 w{n} i; {q} = ConvertUToPtr global x{n}",
    "v{n} = Variable own_global 7; Store v{n} {p}; {q} = Load global v{n}",
    "{q} = FunctionCall global same {p}",
    """e{n} = Undef pair; c{n} = CompositeInsert pair {p} e{n} 2
    {q} = CompositeExtract global c{n} 2""",
    """v{n} = Variable own_pair 7; w{n} = Variable own_pair 7
    f{n} = AccessChain own_global v{n} two
    Store f{n} {p}; o{n} = AccessChain own_global v{n} zero; Store o{n} b
    CopyMemorySized w{n} v{n} whole_pair; h{n} = AccessChain own_global w{n} two
    {q} = Load global h{n}""",
]


def effects(body):
    module = spirv.Binary(kernel(PARAMS, body, functions=IDENTITY))
    found = effects_of(spirv.Executable([module]).entry_point("k"))
    return "anything" if found.is_indirect else (found.read, found.written)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("x = Load u32 a; Store b x", ({A}, {B})),
        ("x = AtomicIAdd u32 a one zero one", ({A}, {A})),
        ("x = AtomicLoad u32 a one zero", ({A}, set())),
        ("CopyMemorySized a b n", ({B}, {A})),
        ("x = ExtInst f32 std 58 one b", (set(), {B})),
        ("f = AccessChain own_global s two; p = Load global f; Store p one", (set(), {LAST})),
        ("t = IEqual bool i n; p = Select global t a b; Store p one", (set(), {A, B})),
        ("x = Load u32 a; p = PtrAccessChain global b x; Store p one", ({A}, {B})),
        ("p = Load global box; Store box p", ({BOX}, {BOX})),
        ("p = Load global box; x = Load u32 p", "anything"),
        ("p = ConvertUToPtr global n; Store p one", "anything"),
        ("p = ConvertUToPtr global whole_pair; Store p one", "anything"),
        ("w = Bitcast u64 a; x = IAdd u64 w n; p = Bitcast global x; Store p one", "anything"),
    ],
)
def test_known_cases(body, expected):
    assert effects(body) == expected


@pytest.mark.parametrize("seed", range(60))
def test_a_pointer_is_followed_along_any_route(seed):
    generator = random.Random(seed)
    start, expected = generator.choice(
        [
            ("p0 = CopyObject global a", (set(), {A})),
            ("f = AccessChain own_global s zero; p0 = Load global f", (set(), {FIRST})),
            ("p0 = Load global box", "anything"),
        ]
    )
    routes = generator.choices(ROUTES, k=6)
    steps = [route.format(p=f"p{n}", q=f"p{n + 1}", n=n) for n, route in enumerate(routes)]
    assert effects("\n".join([start, *steps, "Store p6 one"])) == expected
