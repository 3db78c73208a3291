"""SPIR-V from text, for tests that need no SYCL compiler.

A statement is `[result =] Op operand...`, ended by a semicolon or a line. An operand is a number,
a "string", or the name of an id.
"""

import array
import collections
import itertools
import re

from usmrt.compiler.spirv.grammar import FORMS, HINTS

OPCODES = {form.name: number for number, form in FORMS.items()}
OPCODES |= {name: number for number, name in HINTS.items()}

DECLARATIONS = """
    void = TypeVoid; bool = TypeBool; u8 = TypeInt 8 0; u32 = TypeInt 32 0; u64 = TypeInt 64 0
    f32 = TypeFloat 32; ids = TypeVector u64 3; to_ids = TypePointer 1 ids
    global = TypePointer 5 u32; generic = TypePointer 8 u32; local = TypePointer 4 u32
    to_global = TypePointer 5 global; own_global = TypePointer 7 global; own_u32 = TypePointer 7 u32
    pair = TypeStruct global u32 global; own_pair = TypePointer 7 pair
    signature = TypeFunction void
    zero = Constant u32 0; one = Constant u32 1; two = Constant u32 2; three = Constant u32 3
    whole_pair = Constant u64 24 0; position = Variable to_ids 1
"""


def assemble(text):
    ids = collections.defaultdict(itertools.count(1).__next__)
    words = []
    for statement in filter(None, map(str.strip, re.split(r"[;\n]", text))):
        result, _, rest = statement.rpartition(" = ")
        op, *tokens = re.findall(r'"[^"]*"|\S+', rest)
        opcode = OPCODES.get(op) if not op.isdigit() else int(op)
        if result:
            tokens.insert(FORMS[opcode].has_type if opcode in FORMS else 0, result)
        operands = []
        for token in tokens:
            if token.startswith('"'):
                data = token[1:-1].encode()
                operands += array.array("I", data + bytes(4 - len(data) % 4))
            else:
                operands.append(int(token) if token.isdigit() else ids[token])
        words += [len(operands) + 1 << 16 | opcode, *operands]
    return array.array("I", [0x07230203, 0x10400, 0, len(ids) + 1, 0, *words]).tobytes()


def library(header="", declarations="", functions=""):
    start = 'Capability 6; std = ExtInstImport "OpenCL.std"; MemoryModel 2 2'
    parts = [start, header, "Decorate position 11 28", DECLARATIONS, declarations, functions]
    return assemble("\n".join(parts))


def kernel(params, body, header="", declarations="", functions="", name="k"):
    """`params` is as in "out:global n:u32". The body may use `i`, its work-item's index."""
    listed = [param.split(":") for param in params.split()]
    by_value = [f"Decorate {each} 38 2" for each, kind in listed if kind == "own_pair"]
    lines = [
        "main = Function void 0 signature",
        *(f"{each} = FunctionParameter {kind}" for each, kind in listed),
        "entry = Label; all = Load ids position; i = CompositeExtract u64 all 0",
        body,
        "Return; FunctionEnd",
        functions,
    ]
    header = "\n".join([f'EntryPoint 6 main "{name}"', header, *by_value])
    return library(header, declarations, "\n".join(lines))


# out[i] = triple(constant) + i, where another module defines `triple`.
CALLER = kernel(
    "out:global",
    """at = PtrAccessChain global out i; low = UConvert u32 i
    got = FunctionCall u32 triple given; sum = IAdd u32 got low; Store at sum""",
    header='Decorate triple 41 "triple" 1; Decorate given 1 7',
    declarations="given = SpecConstant u32 5",
    functions="triple = Function u32 0 signature; x = FunctionParameter u32; FunctionEnd",
)
CALLEE = library(
    'Decorate triple 41 "triple" 0',
    functions="""triple = Function u32 0 signature; x = FunctionParameter u32; start = Label
    y = IMul u32 x three; ReturnValue y; FunctionEnd""",
)
# A loop, a call, a table, a global, local memory, a collective, an atomic and OpenCL.std.
VARIED = kernel(
    "out:global s:own_pair tile:local",
    """to_n = AccessChain own_u32 s one; n = Load u32 to_n; Branch head
    head = Label; k = Phi u32 zero entry after step; sum = Phi u32 zero entry more step
    goes_on = ULessThan bool k n; BranchConditional goes_on step done
    step = Label; item = AccessChain global table k; term = Load u32 item
    twice = FunctionCall u32 double term; more = IAdd u32 sum twice; after = IAdd u32 k one
    Branch head
    done = Label; mine = PtrAccessChain local tile i; Store mine sum; ControlBarrier two two zero
    first = Load u32 tile; scan = GroupIAdd u32 two 1 first; real = ConvertUToF f32 scan
    root = ExtInst f32 std 61 real; whole = ConvertFToU u32 root; at = PtrAccessChain global out i
    Store at whole; old = AtomicIAdd u32 calls one zero one""",
    header='Decorate table 22; Decorate calls 41 "calls" 0',
    declarations="""row = TypeArray u32 three; to_row = TypePointer 5 row
    values = ConstantComposite row one two three; table = Variable to_row 5 values
    calls = Variable global 5 two""",
    functions="""double = Function u32 0 signature; x = FunctionParameter u32; start = Label
    y = ShiftLeftLogical u32 x one; ReturnValue y; FunctionEnd""",
)
