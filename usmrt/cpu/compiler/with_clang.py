"""The usual way to build a unit: through LLVM IR, with the pinned Clang.

    C++ -> IR -> optimised as one thread -> the pass in warps/ -> optimised again -> linked

A kernel that the pass refuses keeps the code of one thread, which the runtime runs in plain loops
or on fibres.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...errors import CompileError
from ...signature import Unit
from ...support.elf import Elf
from . import flags, generation, hooks, image, stages
from .callees import Callees
from .clang import Clang
from .generation import blocks_symbol, body_symbol, thread_symbol
from .image import Built, Fibres, KernelFacts
from .ir.code import Function
from .ir.module import Module
from .ir.places import Places
from .ir.reader import read_function
from .ir.text import Unsupported, unescaped
from .lowering import lower
from .meetings import Meetings
from .object_file import ObjectFile
from .threads import DIVISOR_CHECK, Instrumenter
from .warps.driver import write_kernel
from .warps.flow import Flow
from .warps.instructions import Surroundings
from .warps.intrinsics import recognise
from .warps.memory import MARGIN
from .warps.plan import Plan, Target, make_plan

_PROCESSOR = re.compile(r'"(?:target-cpu|target-features|tune-cpu|probe-stack)"="[^"]*"')
_CAPTURE = re.compile(r"by-copy capture of variable|cannot be implicitly captured")
_WIDEST = '"min-legal-vector-width"="512" "prefer-vector-width"="512"'


class _Way(NamedTuple):
    """How a kernel runs. With no code of the pass's, the note says why."""

    code: list[str]
    note: str
    fibres: Fibres = Fibres.NEVER


class ClangBuild:
    def __init__(self, folder: Path, unit: Unit, warp_size: int, check: bool) -> None:
        self._unit = unit
        self._warp_size = warp_size
        self._check = check
        self._clang = Clang(folder, f"{unit.file_name} did not compile")
        self._orders_volatile = flags.LOCKSTEP in unit.options
        self._is_optimised = flags.is_optimised(unit.options)

    def build(self, environment: Sequence[str]) -> Built:
        """`environment` has the options that define macros and find headers."""
        clang, unit = self._clang, self._unit
        options = flags.for_warps(unit.options)
        preprocessed = clang.preprocess(generation.generate(unit), [*environment, *options])
        source = preprocessed + generation.exports_for_warps(unit)
        options = flags.without_preprocessor_options(options)
        standard = str(clang.headers)
        try:
            module = self._translate(lower(source, library=standard), options)
        except CompileError as error:
            if not _CAPTURE.search(error.log or ""):
                raise
            module = self._translate(lower(source, keeps_extern=True, library=standard), options)
        bounds = [_launch_bound(module, index) for index in range(len(unit.kernels))]
        stages.prepare(module, len(bounds), self._warp_size, self._check)
        level = "-O2" if self._is_optimised else "-O0"
        optimised = clang.optimise(str(module), level, 100 if self._check else 200)

        refusal = flags.reason_against_vectors(unit.options)
        try:
            program, facts, sites = self._generate(Module(optimised), bounds, refusal)
        except CompileError as error:
            if refusal or not error.log:
                raise
            # A correct kernel must run even so.
            refusal = f"its vector form did not compile ({flags.first_complaint(error.log)})"
            program, facts, sites = self._generate(Module(optimised), bounds, refusal)
        image.leave_margins(program, MARGIN)
        if self._check:
            image.separate_variables(program)
        library = Elf(clang.link(program.data))
        return Built(program, library, facts, list(sites), clang.log, preprocessed)

    def _translate(self, source: str, options: Sequence[str]) -> Module:
        try:
            return Module(self._clang.translate(source, options))
        except CompileError as error:
            if error.log and self._unit.file_name not in flags.first_complaint(error.log):
                # After an unclosed brace, only the program by itself shows where the mistake is.
                self._clang.translate(source.partition(generation.END)[0], options)
            raise

    def _generate(
        self, module: Module, bounds: list[int], refusal: str
    ) -> tuple[ObjectFile, list[KernelFacts], hooks.Sites]:
        sites = hooks.Sites(Places(module.metadata, image.is_own_file))
        callees = stages.callees_of(module, len(bounds))
        facts, generated, unneeded = [], [DIVISOR_CHECK], []
        on_fibres: set[str] = set()
        skipped = stages.own_functions(module, len(bounds))
        for index, bound in enumerate(bounds):
            body = f"@{body_symbol(index)}"
            effects = callees.of_symbol(body)
            is_serial = bound == 1 and not effects.waits
            reason = refusal or "its launch bounds allow one thread" * is_serial
            way = _Way([], reason) if reason else self._vectorise(module, index, callees, sites)
            if not way.code:
                may_wait = effects.needs_fibres or (effects.polls and not refusal)
                fibres = Fibres(may_wait and not is_serial)
                way = _Way([], f"{'fibres' if fibres else 'plain loops'}: {way.note}", fibres)
                unneeded.append(blocks_symbol(index))
            elif not way.fibres:
                unneeded.append(thread_symbol(index))
                skipped.add(body)
            if way.fibres:
                on_fibres |= module.reachable([body])
            generated += way.code
            facts.append(KernelFacts(_static_shared(module, body), bound, way.fibres, way.note))

        instrumenter = Instrumenter(module, sites, self._check, self._orders_volatile)
        meetings = {
            body: found
            for body in on_fibres & {f"@{body_symbol(index)}" for index in range(len(bounds))}
            if (found := _meetings(module, body, callees, instrumenter.keeps_step))
        }
        instrumenter.instrument(
            [name for name in module.functions if name not in skipped], on_fibres, meetings
        )
        stages.finish(module, unneeded, generated)
        has_plain_loops = any(fact.note.startswith("plain") for fact in facts)
        level = "-O3" if has_plain_loops else "-O2"
        level = "-O0" if not self._is_optimised else "-O1" if self._check else level
        return ObjectFile(self._clang.generate(str(module), level)), facts, sites

    def _vectorise(self, module: Module, index: int, callees: Callees, sites: hooks.Sites) -> _Way:
        body = f"@{body_symbol(index)}"
        processor = " ".join(_PROCESSOR.findall(module.attributes(body)))
        features = frozenset(re.findall(r"\+([\w.]+)", processor))
        target = Target(self._warp_size, self._check, self._orders_volatile, features)
        try:
            function = _read(module, body)
            recognise(function, inlines_copies=not self._check)
            plan = make_plan(function, callees, target)
            surroundings = Surroundings(target, module.layout, callees, sites)
            attributes = f"nounwind {processor} {_WIDEST}"
            code = write_kernel(f"@{blocks_symbol(index)}", attributes, plan, surroundings)
        except Unsupported as reason:
            return _Way([], _explain(reason, sites.places))
        except Exception as error:  # a correct kernel must run even so
            return _Way([], f"the vectoriser failed with {error!r}")
        fibres = Fibres.UNLESS_ROWS_ARE_WHOLE_WARPS if plan.needs_whole_rows else Fibres.NEVER
        return _Way(code, _describe(plan, sites.places), fibres)


def _read(module: Module, symbol: str) -> Function:
    return read_function(module.functions[symbol], module.layout, module.functions.__contains__)


def _meetings(module: Module, body: str, callees: Callees, keeps_step: bool) -> Meetings | None:
    """None if lanes have to meet by their source lines."""
    try:
        function = _read(module, body)
        recognise(function, inlines_copies=False)
        if any(item.op == "call" and callees.of(item).waits for item in function):
            return None
        return Meetings(Flow(function, splits_at_waits=False), callees, keeps_step)
    except Unsupported:
        return None


def _explain(reason: Unsupported, places: Places) -> str:
    line = places[reason.place].line
    return f"line {line} {reason}" if line else f"it {reason}"


def _describe(plan: Plan, places: Places) -> str:
    has_barriers = any(wait.op == "barrier" for wait in plan.flow.waits.values())
    loops = "split at its barriers into loops" if has_barriers else "loops"
    if plan.narrowed_by:
        return f"{loops} over single threads: {_explain(plan.narrowed_by, places)}"
    condition = ", if blockDim.x is a multiple of that" * plan.needs_whole_rows
    return f"{loops} over vectors of {plan.variants[-1].width} threads{condition}"


def _launch_bound(module: Module, index: int) -> int:
    kernel = unescaped(stages.kernel_function(module, index)[1:].strip('"'))
    for name in image.launch_bound_symbols(kernel):
        if f"@{name}" in module.variables:
            return image.block_limit(int(module.contents(f"@{name}")[1].partition(",")[0]))
    return image.MAX_BLOCK_THREADS


def _static_shared(module: Module, body: str) -> int:
    return sum(
        module.layout.size(module.contents(symbol)[0])
        for symbol in module.reachable([body])
        if module.is_thread_local(symbol) and image.is_static_shared(symbol[1:])
    )
