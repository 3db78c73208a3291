"""The options with which kernels are compiled and linked."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...support.cxx import Compiler
from .. import processor

# GPU compilers' options, as hipcc or nvcc spells them. Any other goes to the compiler as it is.
_TRANSLATIONS = {"--fmad=false": "-ffp-contract=off", "--fmad=true": "-ffp-contract=fast"}
_NO_EFFECT = re.compile(
    r"-m(no-)?unsafe-fp-atomics|-m(no-)?wavefrontsize64|--offload-arch=.*|-?-use_fast_math"
    r"|-?-maxrregcount=\d+|-f(no-)?gpu-.*|-lineinfo|-std=(c|gnu)\+\+(98|03|11|14)"
    r"|-fno-split-kernels"  # the splitter's own
)

_LANGUAGE = (
    "-std=gnu++17",
    "-fsigned-char",
    "-fno-exceptions",
    "-fno-rtti",
    "-fcheck-new",  # a full heap gives null
    "-fno-threadsafe-statics",
    "-fno-strict-aliasing",  # kernels pun types freely
    "-fno-math-errno",
    "-fno-trapping-math",
    "-ffp-contract=fast",  # as GPU compilers do
    "-fopenmp-simd",
    "-fno-builtin-printf",  # these three are the prelude's own
    "-fno-builtin-malloc",
    "-fno-builtin-free",
    "-U_FORTIFY_SOURCE",
    "-UNDEBUG",
    "-Wno-narrowing",
    "-Wno-unknown-pragmas",
)
_CODE = (
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-stack-protector",
    "-fstack-clash-protection",  # a large frame may not step over a stack's guard page
    "-fno-asynchronous-unwind-tables",
)
_GCC = (
    "-fno-gnu-unique",
    "-fno-extern-tls-init",
    "-Wno-builtin-declaration-mismatch",
    "-fno-tree-loop-distribute-patterns",  # a row of a block is too short to pay for a memcpy call
    "-fno-aggressive-loop-optimizations",  # split loops work out indices that they may not use
)
_CLANG = ("-Wno-unused-command-line-argument", "-Wno-pass-failed", "-fno-sanitize=undefined")

# -Bsymbolic: the module's malloc and printf are its own, whatever the process has.
LINK = ("-shared", "-Wl,-Bsymbolic", "-Wl,-z,defs", "-Wl,--gc-sections", "-lm")

# These come after the user's, since image.py depends on them.
_LAYOUT = ("-ffunction-sections", "-fdata-sections", "-fno-lto", "-fno-common")
_CHECK = (
    "-DUSMRT_CHECK",
    "-O1",
    "-fsanitize=thread",
    "-fno-optimize-sibling-calls",  # a return address tells the line
    "-fno-builtin-memcpy",
    "-fno-builtin-memmove",
    "-fno-builtin-memset",
    "-gdwarf-4",
)
_CHECK_GCC = (
    "--param=tsan-instrument-func-entry-exit=0",
    "-Wno-tsan",
    "-g1",
    "-gz=none",
    "-gstatement-frontiers",  # a statement has a line even if all its code is inlined from ours
)
_CHECK_CLANG = ("-fno-sanitize-thread-func-entry-exit", "-gline-tables-only")


def compile_options(compiler: Compiler, check: bool, user: Sequence[str]) -> list[str]:
    options = [*_LANGUAGE, *_CODE, *(_CLANG if compiler.is_clang else _GCC), "-O3", "-g0"]
    if processor.architecture() != "x86_64":
        options.append("-mcpu=native")
    else:
        options.append("-march=native")
        if not compiler.is_clang:
            # Before glibc 2.39, __tls_get_addr stays on its slow path after a dlopen (bug 19924).
            options.append("-mtls-dialect=gnu2")
    options += [_TRANSLATIONS.get(item, item) for item in user if not _NO_EFFECT.fullmatch(item)]
    options += _LAYOUT
    if check:
        options += [*_CHECK, *(_CHECK_CLANG if compiler.is_clang else _CHECK_GCC)]
    return options


def without_preprocessor_options(options: Sequence[str]) -> list[str]:
    """For source that has been preprocessed, where a forced include would come twice."""
    kept = []
    remaining = iter(options)
    for option in remaining:
        if option in ("-include", "-D", "-U", "-I"):
            next(remaining, None)
        elif not option.startswith(("-D", "-U", "-I")):
            kept.append(option)
    return kept
