"""Parses a source with libclang and throws the result away. It runs in a worker process."""

import ctypes


class _File(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("text", ctypes.c_char_p), ("size", ctypes.c_ulong))


def parse(
    library: str, main: bytes, arguments: list[bytes], files: list[tuple[bytes, bytes]], flags: int
) -> None:
    ctypes.CDLL(None).setenv(b"LIBCLANG_NOTHREADS", b"1", 1)  # so that it runs on our stack
    ctypes.CDLL(None).setenv(b"LIBCLANG_DISABLE_CRASH_RECOVERY", b"1", 1)
    clang = ctypes.CDLL(library)
    clang.clang_createIndex.restype = clang.clang_parseTranslationUnit.restype = ctypes.c_void_p
    index = ctypes.c_void_p(clang.clang_createIndex(0, 0))
    unit = clang.clang_parseTranslationUnit(
        index,
        main,
        (ctypes.c_char_p * len(arguments))(*arguments),
        len(arguments),
        (_File * len(files))(*(_File(name, text, len(text)) for name, text in files)),
        len(files),
        flags,
    )
    clang.clang_disposeTranslationUnit(ctypes.c_void_p(unit))
    clang.clang_disposeIndex(index)
