"""A small client of Intel's loader. Every argument is an integer, an address or a buffer."""

import ctypes
import os
import sysconfig
from pathlib import Path

import numpy as np

from usmrt.interop.unified_runtime import adapter_path, structs
from usmrt.interop.unified_runtime.headers import find_headers

PREFIX = Path(sysconfig.get_path("data"))
LOADER = PREFIX / "lib" / "libur_loader.so.0"
NO_EVENTS = (0, None, None)


class Failure(Exception):
    pass


class Client:
    """`client.QueueFinish(queue)` raises on an error, and `client.code(...)` names the result."""

    def __init__(self, platform="cpu"):
        self.enums = find_headers().enums()
        self._results = {value: name for name, value in self.enums["result"].items()}
        self._loader = ctypes.CDLL(str(LOADER))
        os.environ["UR_ADAPTERS_FORCE_LOAD"] = adapter_path()
        try:
            assert self.code("LoaderInit", 0, None) == "SUCCESS"
        finally:
            del os.environ["UR_ADAPTERS_FORCE_LOAD"]
        (self.adapter,) = self._listed("AdapterGet")
        (self.platform,) = [
            each
            for each in self._listed("PlatformGet", self.adapter)
            if self.text("PlatformGetInfo", each, "platform_info.NAME") == f"usmrt {platform}"
        ]
        self.devices = self._listed("DeviceGet", self.platform, "device_type.ALL")
        self.device = self.devices[0]

    def code(self, function, *arguments):
        words = [self._word(argument) for argument in arguments]
        return self._results[getattr(self._loader, f"ur{function}")(*words)].removeprefix("ERROR_")

    def __getattr__(self, function):
        def call(*arguments):
            if (code := self.code(function, *arguments)) != "SUCCESS":
                raise Failure(f"{code}: {self.last_error()}")

        return call

    def make(self, function, *arguments):
        """For a function whose last parameter receives a handle or an address."""
        out = ctypes.c_uint64()
        getattr(self, function)(*arguments, out)
        return out.value

    def info(self, function, *arguments):
        size = self.make(function, *arguments, 0, None)
        value = ctypes.create_string_buffer(size)
        getattr(self, function)(*arguments, size, value, None)
        return value.raw

    def number(self, function, *arguments):
        return int.from_bytes(self.info(function, *arguments), "little")

    def text(self, function, *arguments):
        return self.info(function, *arguments).removesuffix(b"\0").decode()

    def constant(self, name):
        enum, _, enumerator = name.partition(".")
        return self.enums[enum][enumerator]

    def last_error(self):
        message = ctypes.c_char_p()
        self.code("AdapterGetLastError", self.adapter, message, ctypes.c_int32())
        return message.value.decode()

    def _listed(self, function, *arguments):
        handles = (ctypes.c_uint64 * self.make(function, *arguments, 0, None))()
        getattr(self, function)(*arguments, len(handles), handles, None)
        return list(handles)

    def _word(self, argument):
        if isinstance(argument, str):
            argument = self.constant(argument)
        if isinstance(argument, list):
            return (ctypes.c_uint64 * len(argument))(*argument)
        if isinstance(argument, np.ndarray):
            argument = argument.ctypes.data
        if isinstance(argument, int):
            return ctypes.c_uint64(argument)
        if argument is None or isinstance(argument, (bytes, ctypes._CFuncPtr)):
            return argument
        return ctypes.byref(argument)


class Session:
    """One context with an in-order queue."""

    def __init__(self, ur):
        self.ur = ur
        self.context = ur.make("ContextCreate", len(ur.devices), ur.devices, None)
        self.owned = [("ContextRelease", self.context)]
        self.queue = self.new_queue()

    def close(self):
        for release, handle in reversed(self.owned):
            self.ur.code(release, handle)

    def own(self, kind, handle):
        self.owned.append((f"{kind}Release", handle))
        return handle

    def new_queue(self, *flags, device=None):
        properties = structs.Flags(flags=sum(self.ur.enums["queue_flag"][each] for each in flags))
        device = device or self.ur.device
        return self.own("Queue", self.ur.make("QueueCreate", self.context, device, properties))

    def enqueue(self, command, *arguments, queue=None, after=()):
        """Gives the command's event."""
        waits = (len(after), list(after) or None)
        event = self.ur.make(f"Enqueue{command}", queue or self.queue, *arguments, *waits)
        return self.own("Event", event)

    def allocate(self, kind, nbytes, align=0):
        device = () if kind == "Host" else (self.ur.device,)
        description = structs.UsmDescription(align=align)
        return self.ur.make(f"USM{kind}Alloc", self.context, *device, description, None, nbytes)

    def shared(self, count, dtype=np.uint32):
        """Zeroed shared memory, seen through its raw pointer."""
        nbytes = count * np.dtype(dtype).itemsize
        memory = (ctypes.c_char * nbytes).from_address(self.allocate("Shared", nbytes))
        array = np.frombuffer(memory, dtype)
        array[...] = 0
        return array

    def download(self, address, nbytes):
        result = np.empty(nbytes, np.uint8)
        self.enqueue("USMMemcpy", True, result, address, nbytes)
        return result

    def program(self, source):
        text = source.encode()
        program = self.ur.make("ProgramCreateWithIL", self.context, text, len(text), None)
        return self.own("Program", program)

    def built(self, source, options=None):
        program = self.program(source)
        self.ur.ProgramBuild(self.context, program, options)
        return program

    def kernel(self, program, name):
        return self.own("Kernel", self.ur.make("KernelCreate", program, name.encode()))

    def launch(self, kernel, items, *values, group=None, offset=None, properties=None, **order):
        """An array or an int is a pointer, a NumPy scalar a value, a slice local memory."""
        listed = (structs.KernelArgument * len(values))()
        kept = []
        for index, (argument, value) in enumerate(zip(listed, values, strict=True)):
            if isinstance(value, np.generic):
                kept.append(np.array(value))
                kind, size, word = "VALUE", value.nbytes, kept[-1].ctypes.data
            elif isinstance(value, slice):
                kind, size, word = "LOCAL", value.stop, 0
            else:
                kind, size = "POINTER", 8
                word = value if isinstance(value, int) else value.ctypes.data
            argument.type = self.ur.enums["exp_kernel_arg_type"][kind]
            argument.index, argument.size, argument.value[0] = index, size, word
        shape = (len(items), offset, items, group)
        arguments = (kernel, *shape, len(values), listed, properties)
        return self.enqueue("KernelLaunchWithArgsExp", *arguments, **order)

    def finish(self):
        self.ur.QueueFinish(self.queue)

    def status(self, event):
        value = self.ur.number("EventGetInfo", event, "event_info.COMMAND_EXECUTION_STATUS")
        return next(name for name, each in self.ur.enums["event_status"].items() if each == value)
