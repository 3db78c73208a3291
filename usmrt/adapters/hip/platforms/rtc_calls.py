"""The calls into hiprtc or NVRTC. They run in a worker process: see `support.isolation`."""

import ctypes

_pointer, _text, _int = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int

PARAMETERS: dict[str, tuple[type, ...]] = {
    "CreateProgram": (_pointer, _text, _text, _int, _pointer, _pointer),
    "DestroyProgram": (_pointer,),
    "AddNameExpression": (_pointer, _text),
    "CompileProgram": (_pointer, _int, _pointer),
    "GetLoweredName": (_pointer, _text, _pointer),
    "GetProgramLogSize": (_pointer, _pointer),
    "GetProgramLog": (_pointer, _pointer),
    "Get{code}Size": (_pointer, _pointer),
    "Get{code}": (_pointer, _pointer),
    "GetErrorString": (_int,),
}


class _Failure(Exception):
    pass


class _Library:
    def __init__(self, paths: list[str], prefix: str, code: str) -> None:
        self._prefix, self._code = prefix, code
        for companion in paths[:-1]:
            try:  # noqa: SIM105, since importing contextlib would slow the worker's start
                ctypes.CDLL(companion)
            except OSError:
                pass
        try:
            self._library = ctypes.CDLL(paths[-1])
        except OSError as error:
            raise _Failure(f"cannot load {prefix}: {error}") from None
        for name, parameters in PARAMETERS.items():
            if not hasattr(self._library, self._symbol(name)):
                raise _Failure(f"{paths[-1]} lacks {self._symbol(name)}")
            function = getattr(self._library, self._symbol(name))
            function.argtypes = parameters
            function.restype = _text if name == "GetErrorString" else _int

    def status_of(self, name: str, *arguments: object) -> str:
        """Empty for success."""
        if not (status := getattr(self._library, self._symbol(name))(*arguments)):
            return ""
        text = getattr(self._library, self._symbol("GetErrorString"))(status)
        return text.decode() if text else f"status {status}"

    def call(self, name: str, *arguments: object) -> None:
        if status := self.status_of(name, *arguments):
            raise _Failure(f"{self._symbol(name)} returned {status}")

    def read(self, program: object, getter: str) -> bytes:
        size = ctypes.c_size_t()
        self.call(getter + "Size", program, ctypes.byref(size))
        contents = ctypes.create_string_buffer(size.value + 1)
        if size.value:
            self.call(getter, program, contents)
        return contents.raw[: size.value]

    def ptx(self, program: object) -> bytes:
        """What NVRTC made a cubin from. Pointers pass as they are, so it needs no prototype."""
        has_ptx = self._code == "CUBIN" and hasattr(self._library, self._symbol("GetPTX"))
        try:
            return self.read(program, "GetPTX").rstrip(b"\0") if has_ptx else b""
        except _Failure:  # the program runs without it
            return b""

    def _symbol(self, name: str) -> str:
        return self._prefix + name.format(code=self._code)


def compile_program(
    library: tuple[list[str], str, str],
    source: bytes,
    headers: dict[bytes, bytes],
    expressions: list[bytes],
    options: list[bytes],
) -> dict[str, object]:
    """Either "failure", or the compile's "status" and "log", and then its products."""
    try:
        calls = _Library(*library)
        program = _pointer()
        calls.call(
            "CreateProgram",
            ctypes.byref(program),
            source,
            b"usmrt_unit.cu",  # hiprtc names a file after it, so the user's goes in a #line
            len(headers),
            _array(list(headers.values())),
            _array(list(headers)),
        )
        try:
            return _compile(calls, program, expressions, options)
        finally:
            calls.status_of("DestroyProgram", ctypes.byref(program))
    except _Failure as failure:
        return {"failure": str(failure)}


def _compile(
    calls: _Library, program: object, expressions: list[bytes], options: list[bytes]
) -> dict[str, object]:
    for expression in expressions:
        calls.call("AddNameExpression", program, expression)
    status = calls.status_of("CompileProgram", program, len(options), _array(options))
    log = calls.read(program, "GetProgramLog").rstrip(b"\0").decode(errors="replace")
    if status:
        return {"status": status, "log": log}
    symbols = []
    for expression in expressions:
        symbol = _text()
        is_missing = calls.status_of("GetLoweredName", program, expression, ctypes.byref(symbol))
        symbols.append("" if is_missing else (symbol.value or b"").decode())
    code = calls.read(program, "Get{code}")
    return {"status": "", "log": log, "code": code, "symbols": symbols, "ptx": calls.ptx(program)}


def _array(texts: list[bytes]) -> object:
    return (_text * len(texts))(*texts)
