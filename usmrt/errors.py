"""What usmrt raises. Each class is also the built-in exception that fits it."""


class Error(Exception):
    """The base of every usmrt exception."""


class CompileError(Error, RuntimeError):
    """Source did not compile, or there is no compiler. `log` is the compiler's output.

    The message ends with `excerpt`, which is the part of the log that is about the user's lines.
    """

    def __init__(self, message: str, log: str = "", excerpt: str = "") -> None:
        self.log, self.excerpt = log, excerpt or log
        super().__init__(f"{message}\n{self.excerpt}" if log else message)


class ArgumentError(Error, TypeError, ValueError):
    """An argument has the wrong type or value."""


class UnknownNameError(ArgumentError, KeyError):
    """A program has no kernel, struct or variable of that name."""

    __str__ = Exception.__str__  # KeyError would quote the whole message


class BadIndexError(ArgumentError, IndexError):
    """An index does not fit the array."""


class LaunchError(Error, ValueError):
    """A launch's grid, block or shared memory is not possible on the device."""


class SharedMemoryError(LaunchError):
    """A block needs more `__shared__` memory, static and dynamic together, than the device has."""


class StaticSharedMemoryError(SharedMemoryError, CompileError):
    """The same, where the compiler can already tell."""

    @classmethod
    def of(cls, kernel: str, nbytes: int, limit: int, log: str = "") -> "StaticSharedMemoryError":
        message = (
            f"the kernel {kernel} has {nbytes} bytes of __shared__ variables, but a block may "
            f"have {limit}"
        )
        advice = "Make them smaller, or use `extern __shared__` up to device.max_shared_memory."
        return cls(message, log, advice)


class PointerError(Error, ValueError):
    """Memory was freed, belongs to another context, or cannot be reached from here."""


class AllocationError(Error, MemoryError):
    """Memory of that size cannot be had."""


class KernelError(Error, RuntimeError):
    """A kernel failed while it ran."""


class DeviceError(Error, RuntimeError):
    """A device is missing, closed or unable to do what was asked."""


class ExchangeError(Error, BufferError):
    """An array cannot be exported to another library, or imported from one, as was asked."""


class UnusableGpuWarning(RuntimeWarning):
    """The default device is the CPU, although the machine has a GPU."""


class HostAtomicsWarning(RuntimeWarning):
    """A kernel uses atomics on host memory, where this device may lose them."""
