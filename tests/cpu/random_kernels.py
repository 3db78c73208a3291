"""Seeded kernels with no race and no undefined behaviour, so every device must agree on them.

    python tests/cpu/random_kernels.py [--first 0] [--count 20000] [--check]

compares them vectorised and on unoptimised fibres. Threads exchange data only across a barrier or
through a warp operation, and atomics only commute.
"""

import argparse
import collections
import hashlib
import random
import re

import numpy as np

import usmrt

REFERENCE = ["-O0"]
OPTIONS = ["--fmad=false"]
GRID = 3, 2
BLOCKS = [64, 96, 256, 1, 7, 33, 100, (16, 4), (32, 3), (5, 3, 2), (8, 4, 4), (1, 9), (20, 5)]
OWN, TOTALS, INPUTS = 8, 16, 4096  # words of output for each thread; for atomics; of input

PREAMBLE = f"""
#define OWN {OWN}
typedef unsigned long long u64;
struct Setting {{ unsigned limit; unsigned char shift; unsigned table[4]; float scale; }};
struct Pair {{
    unsigned a, b;
    __device__ unsigned mix(unsigned x) {{ a = a * 5 + x; return a ^ b; }}
}};
struct Stack {{
    unsigned data[4];
    unsigned* top = data;
    __device__ void push(unsigned x) {{ if (top < data + 4) *top++ = x; }}
    __device__ unsigned pop() {{ return top > data ? *--top : 9; }}
}};
struct Guard {{
    unsigned& target;
    __device__ ~Guard() {{ target = target * 3 + 1; }}
}};
__device__ void swap_in(unsigned& x, unsigned& y) {{ unsigned t = x; x = y + 1; y = t; }}
__device__ __attribute__((noinline)) Pair far(Pair p, unsigned x) {{
    return {{p.b + threadIdx.x + blockIdx.y, p.a ^ x}};
}}
__device__ unsigned steps(unsigned x) {{
    for (unsigned n = 0; n < 6; ++n) {{
        if (x % 5 == 0) return n;
        x = x & 1 ? 3 * x + 1 : x / 2;
    }}
    return x;
}}
__device__ void add_by_swapping(unsigned* p, unsigned x) {{
    unsigned old = atomicAdd(p, 0u), assumed;
    do {{ assumed = old; old = atomicCAS(p, assumed, assumed + x); }} while (old != assumed);
}}
// The lanes of the caller's warp that have a thread.
__device__ auto warp_of(unsigned rank, unsigned size) {{
    unsigned count = min(size - rank / warpSize * warpSize, (unsigned)warpSize);
    return (decltype(__activemask()))(~0ull >> (64 - count));
}}
"""

HEAD = """
__global__ void {name}(const unsigned* in, unsigned* out, unsigned* alias, unsigned* totals,
                       Setting setting, unsigned n) {{
    const unsigned size = blockDim.x * blockDim.y * blockDim.z;
    const unsigned rank = {rank};
    const unsigned block = blockIdx.y * gridDim.x + blockIdx.x, all = size * gridDim.x * gridDim.y;
    const int id = block * size + rank;
    __shared__ unsigned tile[256], bins[4];
    extern __shared__ unsigned char bytes[];
    unsigned a = in[id], b = rank * 7 + block, c = n, d = setting.limit, local[4] = {{1, 2, a, 4}};
    Pair pair{{a, b}};
    Stack stack;
    float real = rank;
    u64 wide = id;
"""
RANK = "threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)"
RESULT = """out[id] += a ^ b * 3 ^ c * 5 ^ d * 7 ^ local[a & 3] ^ pair.a ^ stack.pop()
        ^ __float_as_uint(real) ^ (unsigned)(wide ^ wide >> 32);"""


class Writer:
    """`together` says that every thread that has not ended runs the statement equally often."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.is_flat = self.random.random() < 0.35
        self.has_warps = self.random.random() < 0.4
        self.has_barriers = self.random.random() < 0.6
        # A thread that has ended neither writes its cell nor joins a warp operation.
        self.has_returns = not self.has_warps and self.random.random() < 0.5
        self.budget = self.random.randint(4, 16)
        self.counters, self.common = [], []  # of loops; those that all threads share
        self.names = 0

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def name(self, letter):
        self.names += 1
        return f"{letter}{self.names}"

    def variable(self):
        return self.pick(*"abcd")

    def number(self):
        return f"{self.pick(1, 2, 3, 5, 8, 16, 31, 32, 33, 100, 0x7FFFFFF0, 0xFFFFFFF0)}u"

    def shared_value(self):
        plain = ("n", "block", "size", "setting.limit", "setting.table[block & 3]", "in[block]")
        return self.pick(*plain, self.number, *self.common)

    def own_cell(self):
        """Two layouts of one thread's words, through either of two pointers to the same array."""
        array, slot = self.pick("out", "alias"), self.pick("0", "1", "2", "3", "(n & 3)", "(a & 3)")
        return self.pick(f"{array}[{slot} * all + id]", f"{array}[4 * all + 4 * id + {slot}]")

    def atom(self):
        indices = ("rank", "(unsigned)id", "threadIdx.x", "(threadIdx.x / 32)", "(rank % 32)")
        indices += () if self.is_flat else ("threadIdx.y", "threadIdx.z")
        return self.pick(
            *[self.variable] * 5,
            lambda: self.pick(*indices),
            lambda: self.pick(*indices),
            self.shared_value,
            self.own_cell,
            lambda: f"in[{self.pick('id + 1', '2 * id', '4000 - id', '3 * rank + 1', 'rank * 9')}]",
            lambda: f"((const {self.pick('unsigned char', 'unsigned short')}*)in)[id] + 0u",
            lambda: self.pick(f"local[{self.variable()} & 3]", "pair.b", "setting.table[rank & 3]"),
            *self.counters,
        )

    def value(self, depth=2):
        if depth == 0:
            return f"({self.atom()})"
        x, y = (lambda: self.value(self.random.randrange(depth)),) * 2
        return "({})".format(
            self.pick(
                *[lambda: f"{x()} {self.pick(*'+-*^&|')} {y()}"] * 5,
                lambda: f"{x()} {self.pick('<<', '>>')} ({y()} & 31)",
                lambda: f"{x()} {self.pick(*'/%')} {self.pick(f'({y()} | 1)', self.number)}",
                lambda: f"(unsigned)((int){x()} {self.pick(*'/%')} (int)(({y()} & 255) + 1))",
                lambda: f"{self.condition(depth - 1)} ? {x()} : {y()}",
                lambda: f"in[{x()} % {INPUTS}]",
                lambda: f"{self.pick('min', 'max', '__umulhi')}({x()}, {y()})",
                lambda: f"(unsigned){self.pick('__popc', '__clz', 'steps', '(short)')}({x()})",
                lambda: f"(unsigned)(((u64){x()} + (long long)(int){y()}) >> 16)",
                lambda: f"(unsigned)({self.pick('int', 'unsigned')})((float)(int){x()} * 1.5f)",
            )
        )

    def condition(self, depth=1):
        test, cast = self.pick("<", ">=", "<=", ">", "==", "!="), self.pick("", "(int)")
        index = self.pick("rank", "(unsigned)id", "threadIdx.x", f"(threadIdx.x + {self.number()})")
        return self.pick(
            lambda: f"({self.value(depth)} & {self.pick(1, 3, 4)})",
            lambda: f"({cast}{self.value(depth)} {test} {cast}{self.value(0)})",
            lambda: f"({cast}{index} {test} {cast}{self.shared_value()})",
            lambda: f"({self.condition(0)} {self.pick('&&', '||')} {self.variable()} % 3)",
            lambda: f"({self.shared_value()} & 1)",
        )

    def simple(self):
        v, w, x = self.variable(), self.variable(), self.value
        return self.pick(
            *[lambda: f"{v} {self.pick('=', '+=', '^=')} {x()};"] * 5,
            *[lambda: f"{{ unsigned t = {x()}; {self.own_cell()} {self.pick('=', '+=')} t; }}"] * 3,
            lambda: f"{{ unsigned t = {x()}; local[{w} & 3] = t; }}",
            lambda: f"swap_in({v}, {self.pick(w, 'pair.b', 'local[rank & 3]', self.own_cell)});",
            lambda: f"{{ unsigned t = {x()}; {v} = pair.mix(t); }}",
            lambda: self.pick(f"stack.push({x()});", f"{v} += stack.pop();"),
            lambda: f"pair = far(pair, {x(1)});",
            lambda: (
                f"{{ unsigned* p = {self.condition()} ? &{w} : &{self.own_cell()}; *p += {v}; }}"
            ),
            lambda: f"real = fminf(real * setting.scale + sqrtf({x(1)} & 1023), 1e6f);",
            lambda: f"wide = wide * 3 + {x(1)} + wide / ({w} | 1ull);",
            lambda: f"((uint4*)(out + 4 * all))[id] = make_uint4({w}, {v}, rank, 4);",
            lambda: f"atomicAdd(&totals[{self.pick('0', f'{x(1)} & 3')}], {x(1)});",
            lambda: f"atomicMax(&totals[4 + ({self.pick('block', w)} & 3)], {x(1)});",
            lambda: f"atomicXor(&totals[8], {x(1)});",
            lambda: f"add_by_swapping(&totals[12 + ({w} & 3)], {v});",
            lambda: f"{v} = atomicExch(&{self.own_cell()}, {w});",
        )

    def block(self, together, in_loop):
        count = self.random.randint(1, 3)
        return "{\n" + "\n".join(self.statement(together, in_loop) for _ in range(count)) + "\n}"

    def statement(self, together, in_loop):
        self.budget -= 1
        if self.budget < 0:
            return self.simple()
        choices = [self.simple] * 3
        choices += [lambda: self.branch(together, in_loop)] * 2
        choices += [lambda: self.loop(together)] * 2
        choices += [lambda: self.switch(in_loop), self.jump]
        choices += [
            lambda: f"{{ Guard guard{{{self.variable()}}}; {self.block(together, in_loop)} }}"
        ]
        if in_loop:
            choices += [lambda: f"if {self.condition()} {self.pick('break', 'continue')};"] * 3
        if self.has_returns:
            leave = f"if ({self.condition()} && rank % 3) {{ {{}} {RESULT} return; }}"
            choices += [lambda: leave.replace("{}", f"tile[rank] = {self.variable()};" * together)]
        if together and self.has_barriers:
            choices += [self.barrier] * 4
        if together and self.has_warps:
            choices += [self.warp] * 4
        return self.pick(*choices)

    def branch(self, together, in_loop):
        together = together and self.random.random() < 0.4
        condition = f"({self.shared_value()} & 2)" if together else self.condition()
        otherwise = f" else {self.block(together, in_loop)}" if self.random.random() < 0.5 else ""
        return f"if {condition} {self.block(together, in_loop)}{otherwise}"

    def loop(self, together):
        together, i = together and self.random.random() < 0.5, self.name("i")
        bound = self.shared_value() if together else self.value(1)
        head = f"for (unsigned {i} = 0, {i}_end = {bound} % 5; {i} < {i}_end; ++{i})"
        if not together and self.random.random() < 0.4:
            kind = self.pick("int", "size_t")
            head = f"for ({kind} {i} = {self.pick('rank', 'id')}; {i} < n + 2 * size; {i} += size)"
            head += f" if ((a += in[{i}]) | 1)"
        self.counters.append(f"(unsigned){i}")
        self.common += [i] * together
        body = self.block(together, in_loop=not together)
        self.counters.pop()
        self.common = [name for name in self.common if name != i]
        return f"{{ {head} {body} }}"

    def switch(self, in_loop):
        cases = (
            f"case {number}: {self.block(False, in_loop)} {self.pick('break;', 'break;', '')}"
            for number in self.random.sample(range(5), 3)
        )
        return f"switch ({self.value(1)} % 5) {{ {' '.join(cases)} default: ++{self.variable()}; }}"

    def jump(self):
        """Out of two loops at once, and into the middle of a branch."""
        end, i, j = self.name("end"), self.name("i"), self.name("j")
        return f"""{{
        for (unsigned {i} = 0; {i} < 3; ++{i})
        for (unsigned {j} = {i}; {j} < (b & 3) && {j} < 4; ++{j}) {{
            {self.simple()}
            if {self.condition()} {{ c += {i} * 4 + {j}; goto {end}; }}
        }}
        if {self.condition()} {{ d += 11; {end}: {self.simple()} }}
        }}"""

    def barrier(self):
        v, x = self.variable(), self.value(1)
        other = self.pick("size - 1 - rank", "(rank + 1) % size", "0", f"{self.variable()} % size")
        if self.has_returns:  # then only what every thread wrote at the start or as it left
            return f"__syncthreads(); {v} += tile[{other}]; __syncthreads();"
        kind = self.pick("count", "and", "or")
        return self.pick(
            f"tile[rank] = {x}; __syncthreads(); {v} += tile[{other}]; __syncthreads();",
            f"""tile[rank] = {x}; __syncthreads();
            if (rank >= 3) {v} ^= tile[rank - 3]; __syncthreads();""",
            f"bytes[rank] = {x}; __syncthreads(); {v} += bytes[{other}]; __syncthreads();",
            f"{v} += __syncthreads_{kind}({self.condition()} != 0){' != 0' * (kind != 'count')};",
            f"""for (unsigned k = rank; k < 4; k += size) bins[k] = 0;
            __syncthreads(); atomicAdd(&bins[{x} & 3], {v}); __syncthreads();
            {v} = bins[rank & 3]; __syncthreads();""",
        )

    def warp(self):
        """A shuffle's result is used only if its source has a thread."""
        v, x, lanes = self.variable(), self.value(1), "warp_of(rank, size)"
        lane, distance = "(rank % warpSize)", self.pick(1, 2, 5, 16, "(n & 7)")
        name, operand, source = self.pick(
            ("xor_", distance, f"{lane} ^ {distance}"),
            ("down_", distance, f"min({lane} + {distance}, warpSize - 1u)"),
            ("up_", distance, "0"),
            ("", "(c % warpSize)", "c % warpSize"),
            ("", "0", "0"),
        )
        shuffle = f"__shfl_{name}sync({lanes}, {self.pick(x, 'wide')}, {operand})"
        vote = f"__ballot_sync({lanes}, {self.condition()} != 0)"
        return self.pick(
            *[f"{{ unsigned t = {shuffle}; if ({lanes} >> ({source}) & 1) {v} += t; }}"] * 3,
            f"{v} += __popcll({vote});",
            f"{v} += __{self.pick('any', 'all')}_sync({lanes}, {self.condition()} != 0) != 0;",
            f"{v} ^= (unsigned)__match_any_sync({lanes}, {x} & 3);",
            f"{v} = __reduce_{self.pick('add', 'max')}_sync({lanes}, {x});",
            f"""{{ auto some = {vote}; if (some >> {lane} & 1)
                {v} += __shfl_sync(some, {x}, __ffsll(some) - 1)
                    + __popcll(__ballot_sync(some, b & 1)); }}""",
            f"""tile[rank] = {x}; __syncwarp({lanes});
            {v} += tile[min(rank ^ 1, size - 1)]; __syncwarp({lanes});""",
        )

    def kernel(self, name):
        lines = [HEAD.format(name=name, rank="threadIdx.x" if self.is_flat else RANK)]
        if self.has_returns:
            lines.append("tile[rank] = a;")
        while self.budget > 0:
            lines.append(self.statement(together=True, in_loop=False))
        return "\n".join([*lines, RESULT, "}"])

    def blocks(self):
        shapes = [shape for shape in BLOCKS if isinstance(shape, int) or not self.is_flat]
        return [64, *self.random.sample(shapes, 2)]


def program_of(seeds):
    """Its text, and the block shapes for each kernel."""
    writers = {f"k{seed}": Writer(seed) for seed in seeds}
    text = PREAMBLE + "".join(writer.kernel(name) for name, writer in writers.items())
    return text, {name: writer.blocks() for name, writer in writers.items()}


def output_of(queue, program, name, block):
    words = OWN * int(np.prod(GRID) * np.prod(block))
    numbers = np.random.default_rng(words).integers(0, 2**32, INPUTS, np.uint32)
    given = queue.asarray(numbers, kind="device")
    out, totals = (queue.zeros(size, np.uint32, kind="device") for size in (words, TOTALS))
    setting = program.struct("Setting")(limit=70, shift=3, table=[6, 1, 40, 3], scale=0.75)
    queue.launch(program[name], GRID, block, given, out, out, totals, setting, 37, shared=256)
    return out.to_host().tobytes() + totals.to_host().tobytes()


def compare(queue, seeds, reference_queue=None):
    """Gives the launches that differ, and how each kernel ran."""
    text, blocks = program_of(seeds)
    reference_queue = reference_queue or queue
    program = queue.compile(text, options=OPTIONS)
    reference = reference_queue.compile(text, options=OPTIONS + REFERENCE)
    different = [
        (name, block)
        for name, shapes in blocks.items()
        for block in shapes
        if output_of(queue, program, name, block)
        != output_of(reference_queue, reference, name, block)
    ]
    return different, [program[name].execution for name in blocks]


def print_digests(queue, seeds):
    text, blocks = program_of(seeds)
    program = queue.compile(text, options=OPTIONS)
    for name, shapes in blocks.items():
        outputs = b"".join(output_of(queue, program, name, block) for block in shapes)
        print(name, hashlib.sha256(outputs).hexdigest()[:16], flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--check", action="store_true", help="run the vector code in check mode")
    parser.add_argument("--digests", metavar="DEVICE", help="print its results, for use with diff")
    arguments = parser.parse_args()
    queue = usmrt.Queue(context=usmrt.Context(arguments.digests or "cpu", check=arguments.check))
    ways, failures, end = collections.Counter(), 0, arguments.first + arguments.count
    for first in range(arguments.first, end, 20):
        seeds = range(first, min(first + 20, end))
        if arguments.digests:
            print_digests(queue, seeds)
            continue
        different, executions = compare(queue, seeds, usmrt.Queue("cpu"))
        ways.update(text.partition(":")[0] for text in executions)
        failures += len(different)
        print(f"{ways.total()} kernels, {failures} launches differ", *different, flush=True)
        if re.search("failed|not compile|refused", "\n".join(executions)):
            raise SystemExit("\n".join(executions))
    for way, count in ways.most_common():
        print(f"{count:6} {way}")
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
