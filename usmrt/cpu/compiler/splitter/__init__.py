"""Rewrites kernels as loops over their threads, which the C++ compiler can vectorise.

    program, reader   libclang's tree of the preprocessed source, as nodes that keep their text
    inlining, usage   calls with barriers are put in place; writes and escapes are found
    lifetimes         a reused variable becomes several
    uniformity        what all threads of a block do alike
    planning          cuts at barriers; span_planning then moves guards and loops outwards
    storage, probing  what each thread keeps between loops; where a loop has to be cut short
    merging, atomics  two savings that only some kernels allow
    emission          prints the result, which split.h supports
    checking          what check mode does differently

The original kernel stays in the program. Whatever cannot be proved leaves it to run instead.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ....errors import CompileError
from ....signature import Unit

HEADER = Path(__file__).with_name("split.h")
DISABLING_OPTION = "-fno-split-kernels"


@dataclass(frozen=True)
class Rewrite:
    """Faster ways to run some of a unit's kernels. Each mapping is by kernel name."""

    runners: Mapping[str, str] = field(default_factory=dict)  # a `void (const usmrt::Blocks&)`
    definitions: Mapping[str, str] = field(default_factory=dict)  # preprocessed C++
    notes: Mapping[str, str] = field(default_factory=dict)  # how a runner works
    refusals: Mapping[str, str] = field(default_factory=dict)  # why there is none

    @property
    def text(self) -> str:
        """To follow the program. As a system header it raises no warnings."""
        return "".join(
            f'\n# 1 "{_file_name(self.runners[name])}" 3\n{self.definitions[name]}\n'
            for name in self.runners
        )

    def without_failures(self, log: str) -> Rewrite:
        """Drops the runners that a compiler's log blames; all, if it blames none."""
        errors = [line for line in log.splitlines() if "error" in line] or [log]
        words = set(re.findall(r"\w+", log))
        blamed = [name for name, runner in self.runners.items() if _file_name(runner) in words]
        reason = f"its split form did not compile ({errors[0].partition('error: ')[2]})"
        refusals = dict.fromkeys(blamed or self.runners, reason)
        runners = {name: runner for name, runner in self.runners.items() if name not in refusals}
        return replace(self, runners=runners, refusals={**self.refusals, **refusals})


def rewrite(text: str, unit: Unit, macros: Mapping[str, str], check: bool) -> Rewrite:
    """`text` is the unit's own, preprocessed."""
    names = [kernel.name for kernel in unit.kernels]
    if DISABLING_OPTION in unit.options:
        return Rewrite(refusals=dict.fromkeys(names, f"the option {DISABLING_OPTION} was given"))

    from .kernel import split  # loads libclang
    from .program import Program
    from .syntax import Unsplittable

    try:
        program = Program(text, names, unit.options, macros)
    except CompileError:
        return Rewrite(refusals=dict.fromkeys(names, "libclang could not read the program"))
    runners, definitions, notes, refusals = {}, {}, {}, {}
    for index, name in enumerate(names):
        try:
            runners[name], definitions[name], notes[name] = split(program, index, check)
        except Unsplittable as reason:
            refusals[name] = str(reason)
        except RecursionError:
            refusals[name] = "it is nested too deeply"
        except Exception as error:  # a correct kernel must run even so
            refusals[name] = f"the splitter failed with {error!r}"
    return Rewrite(runners, definitions, notes, refusals)


def _file_name(runner: str) -> str:
    """The name of the runner's own function, which is its last word."""
    return str(re.findall(r"\w+", runner)[-1])
