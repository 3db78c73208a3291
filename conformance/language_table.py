"""Turns language.toml, the table of the kernel language, into programs."""

from __future__ import annotations

import re
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

BLOCK = 128
SCRATCH_WORDS = 64

_OPENING = """
#define CHECK(...) do { if (!(__VA_ARGS__)) *failed = __LINE__; } while (0)
#define NEAR(a, b) (fabs(double(a) - double(b)) <= 1e-4 * (1 + fabs(double(b))))
#define ALL_LANES decltype(__activemask())(~0ull)
template <class Result> __device__ void keep(unsigned long long* sink, Result result) {
    if (*sink) memcpy(sink + 1, &result, sizeof result);
}
"""
_KERNEL = """
__global__ void {name}(int* failed, unsigned long long* scratch) {{
    const int t = threadIdx.x, lane = t % warpSize, zero = scratch[{last}];
    (void)lane, (void)zero;
{body}
}}
"""


class Topic(NamedTuple):
    """One program. Each kernel stores in `failed` the line of a check that did not hold."""

    source: str
    kernels: list[str]


def topics() -> dict[str, Topic]:
    table = tomllib.loads(Path(__file__).with_name("language.toml").read_text())
    return {name: _topic(topic) for name, topic in table.items()}


def _topic(topic: dict[str, Any]) -> Topic:
    bodies: dict[str, str] = dict(topic.get("run", {}))
    if functions := topic.get("functions"):
        bodies["functions"] = "\n".join(
            _call(signature, name)
            for signature, names in functions.items()
            for name in names.split()
        )
    parts = [f"#include <{header}>" for header in topic.get("include", "").split()]
    parts += [_OPENING, topic.get("declare", "")]
    last = SCRATCH_WORDS - 1
    parts += [_KERNEL.format(name=name, body=body, last=last) for name, body in bodies.items()]
    return Topic("\n".join(parts), list(bodies))


def _call(signature: str, name: str) -> str:
    """A call with arguments of the signature's types, whose result converts to its result's."""
    result, *parameters = (part.strip() for part in re.split(r"[(,]", signature.rstrip(")")))
    arguments = ", ".join(f"*({item}*)(scratch + 16)" for item in parameters)
    return f"keep<{result}>(scratch, {name}({arguments}));"
