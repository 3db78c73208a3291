"""Makes kernels with barriers at random. They have no race and no undefined arithmetic.

Between two barriers, one shared array is read anywhere, and in the other each thread touches only
its own element. The roles swap at a barrier, and are put back wherever control flow joins.
"""

import random

_TYPES = ("unsigned", "unsigned", "size_t", "unsigned short")


class RandomKernel:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._count = 0
        self._own = ["a", "b"]  # unsigned variables that may differ between threads
        self._common = ["u"]  # ones that never do, and that may be changed
        self._fixed = ["unsigned(n)", "blockIdx.x", "blockDim.x", "size"]
        self._indices = ["t", "x", "g", "threadIdx.x", "threadIdx.y"]
        self._written, self._read = "s0", "s1"
        self.name = f"random_{seed}"
        self.source = f"""
__global__ void {self.name}(const int* in, int* out, int n) {{
__shared__ unsigned s0[1024], s1[1024];
const unsigned size = blockDim.x * blockDim.y * blockDim.z;
unsigned t = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
int x = threadIdx.x, g = blockIdx.x * size + t;
unsigned a = in[g], b = t, u = n % 5, list[3] = {{1, 2, a}};
s0[t] = a;
s1[t] = ~a;
__syncthreads();
{self._statements(depth=3, is_together=True, in_loop=False, count=7)}
out[g] += a * 3 + b * 5 + u + list[0] + list[1] + list[2] + s0[t] + s1[t];
}}"""

    def _pick(self, *choices):
        return self._random.choice(choices)

    def _number(self, high=9):
        return self._random.randint(0, high)

    def _name(self):
        self._count += 1
        return f"v{self._count}"

    def _uniform(self, depth=1):
        if depth == 0 or self._number() < 4:
            return self._pick(*self._common, *self._fixed, f"{self._number()}u")
        left, right = self._uniform(depth - 1), self._uniform(depth - 1)
        return self._pick(
            f"({left} {self._pick('+', '*', '^', '-')} {right})",
            f"({left} / ({right} % 7 + 1))",
            f"unsigned(in[{left} % 64])",
        )

    def _index(self):
        index = f"unsigned({self._pick(*self._indices)})"
        return self._pick(
            self._pick(*self._indices),
            f"({index} + {self._uniform(0)})",
            f"({index} - {self._number()}u)",
            f"({self._number(40)}u - {index})",
            f"({index} * {self._number(3)}u)",
            f"int({index} + 0x7ffffffcu)",
            f"size_t({index} - {self._number()}u)",
        )

    def _value(self, depth=2):
        if depth == 0 or self._number() < 2:
            return self._pick(*self._own, f"unsigned({self._index()})", self._uniform(0))
        left, right = self._value(depth - 1), self._value(depth - 1)
        shift = self._number(5)
        return self._pick(
            f"unsigned({left} * 1u {self._pick('+', '*', '^', '-')} {right})",
            f"({self._condition(0)} ? unsigned({left}) : unsigned({right}))",
            f"{self._read}[{left} % size]",
            f"(t >= {shift} ? {self._read}[t - {shift}] : 1u)",
            f"(t + {shift} < size ? {self._read}[size - 1 - t - {shift}] : 2u)",
            f"unsigned(in[{self._pick('t', 'g', 'x')} + {self._uniform(0)} % 16])",
            f"{self._written}[t]",
            f"list[{left} % 3]",
        )

    def _condition(self, depth=1):
        compare = self._pick("<", "<=", ">", ">=", "==", "!=")
        if depth and self._number() < 3:
            joined = f"{self._condition(0)} {self._pick('&&', '||')} {self._condition(0)}"
            return f"{self._pick('', '!')}({joined})"
        return self._pick(
            f"({self._index()} {compare} {self._number(40)})",
            f"({self._index()} {compare} {self._uniform()})",
            f"({self._index()} {compare} {self._index()})",
            f"({self._pick(*self._own)} % 3 {compare} 1)",
            f"({self._uniform()} % 2 == 0)",
        )

    def _statements(self, depth, is_together, in_loop, count=3):
        """`is_together` says that every live thread comes here, and may meet at a barrier."""
        saved = [names[:] for names in (self._own, self._common, self._fixed, self._indices)]
        written = self._written
        lines = [
            self._statement(depth, is_together, in_loop and self._written == written)
            for _ in range(self._random.randint(count // 2 + 1, count))
        ]
        if self._written != written:
            lines.append(self._barrier())
        self._own, self._common, self._fixed, self._indices = saved
        return "\n".join(lines)

    def _barrier(self):
        self._written, self._read = self._read, self._written
        return "__syncthreads();"

    def _statement(self, depth, is_together, may_jump):
        roll = self._number(99)
        if is_together and roll < 18:
            return self._barrier()
        if is_together and roll < 28:
            return self._uniform_statement(may_jump)
        if is_together and depth and roll < 48:
            return self._uniform_control(depth - 1)
        if depth and roll % 3 == 0:
            return self._varying_control(depth - 1)
        if roll % 17 == 1:
            return f"if ({self._condition()} && {self._condition(0)}) {{ out[g] += a; return; }}"
        if roll % 4 == 2:
            return self._declaration()
        target = self._pick(*self._own, f"{self._written}[t]", f"list[{self._value(0)} % 3]")
        return f"{target} {self._pick('=', '+=', '^=')} {self._value()};"

    def _declaration(self):
        name = self._name()
        if self._number() < 5:
            text = f"const auto {name} = {self._index()};"
            self._indices.append(name)
        else:
            text = f"{self._pick(*_TYPES)} {name} = {self._value()};"
            self._own.append(name)
        return text

    def _uniform_statement(self, may_jump):
        if may_jump and self._number() < 4:
            return f"if ({self._uniform()} % 3 == 0) {self._pick('break', 'continue')};"
        if self._number() < 4:
            name = self._name()
            text = f"unsigned {name} = {self._uniform()};"
            self._common.append(name)
            return text
        return f"{self._pick(*self._common)} += {self._uniform()};"

    def _uniform_control(self, depth):
        if self._number() < 4:
            condition = f"{self._uniform()} % 2"
            then, otherwise = (self._together(depth, in_loop=False) for _ in range(2))
            return f"if ({condition}) {{\n{then}\n}} else {{\n{otherwise}\n}}"
        name = self._name()
        header = f"for (unsigned {name} = 0; {name} < {self._uniform()} % 3 + 1; ++{name})"
        self._fixed.append(name)
        body = self._together(depth, in_loop=True)
        self._fixed.remove(name)
        return f"{header} {{\n{body}\n}}"

    def _together(self, depth, in_loop):
        return "__syncthreads();\n" + self._statements(depth, True, in_loop, count=4)

    def _varying_control(self, depth):
        if self._number() < 6:
            condition = self._condition()
            then, otherwise = (self._statements(depth, False, False) for _ in range(2))
            tail = self._pick("", f" else {{\n{otherwise}\n}}")
            return f"if ({condition}) {{\n{then}\n}}{tail}"
        name = self._name()
        header = self._pick(
            f"for (int {name} = 0; {name} < 3; ++{name})",
            f"for (unsigned {name} = 1; {name} < {self._uniform()} % 9; {name} *= 2)",
            f"for (unsigned {name} = t; {name} < 2 * size + 3; {name} += size)",
            f"for (int {name} = x; {name} > 2; {name} -= blockDim.x / 3 + 1)",
            f"for (int {name} = 0; {name} < x && {name} < 4; {name}++)",
            f"for (unsigned {name} = 0; {name} < a % 4 && {name} < 3; ++{name})",
        )
        self._indices.append(name)
        body = self._statements(depth, False, False)
        self._indices.remove(name)
        return f"{header} {{\n{body}\n}}"
