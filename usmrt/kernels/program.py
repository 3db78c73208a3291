"""Compiled source: its kernels, structs and global variables."""

from __future__ import annotations

import functools
import hashlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from ..arrays.array import Array
from ..arrays.values import Struct
from ..device import Device, index_of, info_of
from ..errors import ArgumentError, CompileError, DeviceError, UnknownNameError
from ..memory.space import Owner, member_of
from ..support.dtypes import brief
from ..support.handles import refuse_pickling
from .kernel import Kernel, close_kernel
from .module import Module
from .plan import Plan

if TYPE_CHECKING:
    from ..compiler import Build, Source
    from ..signature import Image


class Builds:
    """One source, compiled for each device and each template instance as they are first used."""

    def __init__(self, owner: Owner, source: Source) -> None:
        self.owner = owner
        self.source = source
        self._lock = threading.RLock()
        self._loaded: dict[tuple[Device, str | None], tuple[Build, Module]] = {}
        self._homes: dict[Device, dict[str, Module]] = {}

    def toolchain(self, device: Device) -> Any:
        space = self.owner.space
        space.timeline.check_open()
        return space.timeline.adapter.toolchain(index_of(device), space.check)

    def build(self, device: Device, instance: str | None) -> Build:
        from .. import compiler  # late: most of its imports are slow

        if instance is None:
            return compiler.build(self.source, self.toolchain(device))
        return compiler.instantiate(self.source, self.toolchain(device), instance)

    def get(self, device: Device, instance: str | None = None) -> tuple[Build, Module]:
        self.owner.space.timeline.check_open()
        with self._lock:
            if (device, instance) not in self._loaded:
                build = self.build(device, instance)
                self._loaded[device, instance] = (build, self._module_for(device, build))
            return self._loaded[device, instance]

    def built_for(self, device: Device) -> dict[str | None, Build]:
        """By template instance."""
        with self._lock:
            return {
                name: made[0] for (place, name), made in self._loaded.items() if place is device
            }

    def target(self, device: Device) -> str:
        """Code runs only where this is the same."""
        info = info_of(device)
        if info.is_gpu:
            return info.architecture
        # Check mode, the size of warps and the processor's features are all built in.
        identity = hashlib.sha256(Builds.toolchain(self, device).identity.encode()).hexdigest()
        return f"{device.platform}{' in check mode' * self.owner.space.check} ({identity[:12]})"

    def assembly(self, device: Device) -> str:
        # Two spellings of one template instance have the same code.
        images = {each.image.code: each.image for each in self.built_for(device).values()}
        return "\n".join([self._as_text(image, device) for image in images.values()])

    def _as_text(self, image: Image, device: Device) -> str:
        if image.listing:
            return image.listing.decode(errors="replace")
        disassemble = getattr(Builds.toolchain(self, device), "disassemble", None)
        if disassemble is None:
            raise DeviceError(f"the {device.platform} platform cannot show its code as text")
        return str(disassemble(image))

    def homes(self, device: Device) -> dict[str, Module]:
        """Each global lives in the first module that has it."""
        self.get(device)
        with self._lock:
            return dict(self._homes[device])

    def _module_for(self, device: Device, build: Build) -> Module:
        for (place, _), (earlier, module) in self._loaded.items():
            if place is device and build.instance and earlier.instance == build.instance:
                module.add_name(next(iter(build.kernels)), next(iter(earlier.kernels)))
                return module
        if build.instance:
            self.get(device)
        module = Module(self.owner, device, build.image, build.variables)
        homes = self._homes.setdefault(device, {})
        for name in module.variables:
            homes.setdefault(name, module)
        return module

    def plan(self, name: str, instance: str | None, device: Device) -> Plan:
        build, module = self.get(device, instance)
        if name not in build.kernels:
            raise CompileError(f"the source has no kernel {name} when built for {device.selector}")
        return Plan(build.kernels[name], module, self.homes(device))


class Program:
    """What `Queue.compile` and `Queue.load` give. Index it by name for a kernel."""

    def __init__(self, builds: Builds, device: Device) -> None:
        self._builds: Builds | None = builds
        self._device = device
        self._build = builds.get(device)[0]
        self._kernels: dict[str, Kernel] = {}
        self._structs: dict[str, Struct] = {}

    @property
    def kernels(self) -> list[str]:
        """The kernels' names. A template is listed bare, and indexed with its arguments."""
        return [*self._build.kernels, *self._build.templates, *self._build.refused]

    @property
    def log(self) -> str:
        """The compiler's warnings."""
        return self._build.image.log

    @property
    def code(self) -> bytes:
        """The compiled program, with the template instances used so far. `Queue.load` takes it."""
        from .binaries import saved

        builds = self._open("")
        return saved.save(builds.built_for(self._device), builds.target(self._device))

    def assembly(self) -> str:
        """The same code as text: machine code, or on NVIDIA PTX."""
        return self._open("").assembly(self._device)

    def __getitem__(self, name: str) -> Kernel:
        builds = self._open(name)
        if name not in self._kernels:
            build, instance, found = self._build, None, name
            if "<" in name and name not in build.kernels and name not in build.refused:
                try:
                    build, instance = builds.get(self._device, name)[0], name
                except CompileError as error:
                    raise error.with_traceback(None) from None  # usmrt's frames are not at fault
                found = next(iter([*build.kernels, *build.refused]))
            if found in build.refused:
                raise ArgumentError(f"{name} cannot be launched: {build.refused[found]}")
            if found not in build.kernels:
                raise UnknownNameError(self._describe_missing(name))
            make_plan = functools.partial(builds.plan, found, instance)
            kernel = Kernel(builds.owner, build.kernels[found], self._device, make_plan)
            self._kernels.setdefault(name, kernel)
        return self._kernels[name]

    def _ipython_key_completions_(self) -> list[str]:
        return list(dict.fromkeys([*self.kernels, *self._kernels]))

    def __iter__(self) -> Iterator[str]:
        return iter(self.kernels)

    def __contains__(self, name: object) -> bool:
        return name in self.kernels

    def struct(self, name: str) -> Struct:
        """A struct as the device's compiler lays it out."""
        from ..compiler import describe_struct

        builds = self._open(name)
        if name not in self._structs:
            dtype = describe_struct(builds.source, builds.toolchain(self._device), name)
            self._structs[name] = Struct(name, dtype)
        return self._structs[name]

    def variable(self, name: str, device: Device | str | None = None) -> Array:
        """A `__device__` or `__constant__` global. Each device has its own."""
        builds = self._open(name)
        chosen = self._device if device is None else member_of(builds.owner, device)
        variables = {each: home.variables[each] for each, home in builds.homes(chosen).items()}
        if name not in variables:
            known = ", ".join(variables) or "none"
            raise UnknownNameError(f"no variable {brief(name)}; the program has: {known}")
        return Array(variables[name])

    def close(self) -> None:
        """Refuses further launches. Queued work, graphs and variables keep what they need."""
        space = None if self._builds is None else self._builds.owner.space
        self._builds = None
        for kernel in self._kernels.values():
            close_kernel(kernel)
        if space is not None:
            space.give_back()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __copy__(self) -> Program:
        return self

    def __reduce__(self) -> Any:
        refuse_pickling(self, "send its source, and compile that there")

    def __repr__(self) -> str:
        return f"<usmrt.Program {', '.join(self.kernels)}>"

    def _open(self, name: object) -> Builds:
        if not isinstance(name, str):
            raise ArgumentError(f"a name is text, not {brief(name)}")
        if self._builds is None:
            raise DeviceError("the program is closed")
        return self._builds

    def _describe_missing(self, name: str) -> str:
        if name in self._build.templates:
            return f"{name} is a template: give its arguments, as in '{name}<float>'"
        return f"no kernel {brief(name)}; the program has: {', '.join(self.kernels) or 'none'}"
