"""The files whose contents, or absence, a build depends on."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Mapping

from .. import language
from ..errors import CompileError
from .options import forced_includes
from .source import Source, encoding_of

Digests = Mapping[str, str | None]  # path -> digest, or None where there is no file

# Matches in comments and in branches not taken only add dependencies, which is safe.
_INCLUDE = re.compile(rb'include(?:_next)?\s*\(?\s*(?:"([^"\n\0]+)"|<([^>\n\0]+)>)')


class Dependencies:
    """Every place in which each include could be found, so a header that shadows one counts.

    Made before the compiler runs, so that a header edited meanwhile is noticed.
    """

    def __init__(self, source: Source) -> None:
        self._folders = (*source.include_dirs, *language.environment_folders())
        self.digests: dict[str, str | None] = {}
        self.contents: dict[str, bytes] = {}
        # For text the folder is "", the working directory, where a compiler may look.
        folder = os.path.dirname(source.file_name)
        self._visit(self._candidates(_included_names(source.text.encode()), folder))
        self._visit(self._candidates(forced_includes(source.options), ""))

    def add(self, headers: Iterable[str]) -> None:
        """Files that a compiler did read. Only it can follow `#include MACRO`."""
        for header in headers:
            names = [
                os.path.relpath(header, folder)
                for folder in self._folders
                if header.startswith(os.path.join(folder, ""))
            ]
            self._visit(self._candidates(names, os.path.dirname(header)))
            if header not in self.digests:
                self.digests[header] = _digest(_contents(header))

    def require_utf8(self) -> None:
        """Explains a failure: compilers take a header's bytes as they are."""
        for path, contents in self.contents.items():
            if (encoding := encoding_of(contents)[:6].upper()) != "UTF-8":
                raise CompileError(
                    f"the header {path} is saved as {encoding}, which compilers cannot read; "
                    "save it as UTF-8"
                ) from None

    def _candidates(self, names: Iterable[str], own_folder: str) -> list[str]:
        folders = (own_folder, *self._folders)
        return [os.path.join(folder, name) for name in names for folder in folders]

    def _visit(self, paths: list[str]) -> None:
        scanned = set()
        while paths:
            path = paths.pop()
            if path in self.digests:
                continue
            contents = _contents(path)
            self.digests[path] = _digest(contents)
            if contents is None:
                continue
            # Headers that include each other through ".." have endless spellings.
            folder = os.path.realpath(os.path.dirname(path))
            if (identity := (folder, os.path.basename(path))) not in scanned:
                scanned.add(identity)
                self.contents[path] = contents
                paths += self._candidates(_included_names(contents), os.path.dirname(path))


def are_current(digests: Digests) -> bool:
    return all(_digest(_contents(path)) == digest for path, digest in digests.items())


def require_unchanged(source: Source, digests: Digests) -> None:
    """A program's builds must all see the headers that its first saw."""
    for path, digest in digests.items():
        if source.history.headers.setdefault(path, digest) != digest:
            raise CompileError(
                f"the header {path} has changed since this program was compiled, and its kernels "
                "must agree; compile the program again"
            )


def _included_names(text: bytes) -> list[str]:
    return [os.fsdecode(quoted or angled) for quoted, angled in _INCLUDE.findall(text)]


def _contents(path: str) -> bytes | None:
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def _digest(contents: bytes | None) -> str | None:
    return None if contents is None else hashlib.sha256(contents).hexdigest()
