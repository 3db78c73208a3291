"""The options with which kernels are compiled and linked."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...errors import CompileError
from ...support.cxx import Compiler
from .. import processor

LOCKSTEP = "-DUSMRT_WARP_LOCKSTEP"  # a macro, so that GPUs' compilers accept it too
_AS_WRITTEN = "-fno-split-kernels"

# GPU compilers' options, as hipcc or nvcc spells them. Any other goes to the compiler as it is.
_TRANSLATIONS = {"--fmad=false": "-ffp-contract=off", "--fmad=true": "-ffp-contract=fast"}
_NO_EFFECT = re.compile(
    r"-m(no-)?unsafe-fp-atomics|-m(no-)?wavefrontsize64|--offload-arch=.*|-?-use_fast_math"
    r"|-?-maxrregcount=\d+|-f(no-)?gpu-.*|-lineinfo|-std=(c|gnu)\+\+(98|03|11|14)"
    rf"|{_AS_WRITTEN}"
)
_OTHER_OUTPUT = ("-S", "-E", "-M", "-MM", "-fsyntax-only")
_PREPROCESSOR = ("-include", "-isystem", "-D", "-U", "-I")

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
)
_CLANG = ("-Wno-unused-command-line-argument", "-Wno-pass-failed", "-fno-sanitize=undefined")
_WARPS = (
    "-DUSMRT_WARPS",
    "-fconvergent-functions",
    "-fno-strict-float-cast-overflow",  # casts saturate, as on a GPU
    "-fno-c++-static-destructors",  # nor does a GPU run those
    "-fno-jump-tables",
    "-fno-finite-loops",  # an empty loop may be meant to spin
    *("-Xclang", "-mno-constructor-aliases"),
    "-Wno-vla-cxx-extension",
    "-Wno-c99-designator",
    "-Wno-register",
)
# These come after the user's, since ir/ depends on them.
_READABLE = ("-gline-tables-only", "-fdebug-compilation-dir=.", "-fdiscard-value-names", "-fno-lto")

# -Bsymbolic: the module's malloc and printf are its own, whatever the process has.
LINK = ("-shared", "-Wl,-Bsymbolic", "-Wl,-z,defs", "-Wl,--gc-sections", "-lm")

# These come after the user's, since image.py depends on them.
LAYOUT = ("-ffunction-sections", "-fdata-sections", "-fno-lto", "-fno-common")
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


def require_usable(user: Sequence[str]) -> None:
    for option in user:
        if option in _OTHER_OUTPUT:
            raise CompileError(f"with the option {option} the compiler would make no code")


def is_optimised(user: Sequence[str]) -> bool:
    return [option for option in user if option.startswith("-O")][-1:] != ["-O0"]


def reason_against_vectors(user: Sequence[str]) -> str:
    """Empty if the options give none."""
    if _AS_WRITTEN in user:
        return f"the option {_AS_WRITTEN} was given"
    return "" if is_optimised(user) else "the option -O0 was given"


def for_warps(user: Sequence[str]) -> list[str]:
    level = "-O2" if is_optimised(user) else "-O0"
    return [*_LANGUAGE, *_CODE, *_CLANG, *_WARPS, _native(), *_translated(user), level, *_READABLE]


def for_threads(compiler: Compiler, check: bool, user: Sequence[str]) -> list[str]:
    options = [
        *_LANGUAGE,
        *_CODE,
        *(_CLANG if compiler.is_clang else _GCC),
        "-O3",
        "-g0",
        _native(),
    ]
    if processor.architecture() == "x86_64" and not compiler.is_clang:
        # Before glibc 2.39, __tls_get_addr stays on its slow path after a dlopen (bug 19924).
        options.append("-mtls-dialect=gnu2")
    options += [*_translated(user), *LAYOUT]
    if check:
        options += [*_CHECK, *(_CHECK_CLANG if compiler.is_clang else _CHECK_GCC)]
    return options


def preprocessor_options(options: Sequence[str]) -> list[str]:
    return _parted(options)[0]


def without_preprocessor_options(options: Sequence[str]) -> list[str]:
    """For source that has been preprocessed, where a forced include would come twice."""
    return _parted(options)[1]


def first_complaint(log: str) -> str:
    lines = log.splitlines()
    return next((line for line in lines if "error" in line), lines[0]).replace(" error:", "")


def _native() -> str:
    return "-march=native" if processor.architecture() == "x86_64" else "-mcpu=native"


def _translated(user: Sequence[str]) -> list[str]:
    return [_TRANSLATIONS.get(item, item) for item in user if not _NO_EFFECT.fullmatch(item)]


def _parted(options: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those for the preprocessor, and the others."""
    chosen, others = [], []
    remaining = iter(options)
    for option in remaining:
        if option in _PREPROCESSOR:
            chosen += [option, next(remaining, "")]
        elif option.startswith(_PREPROCESSOR):
            chosen.append(option)
        else:
            others.append(option)
    return chosen, others
