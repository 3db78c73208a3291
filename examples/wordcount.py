"""Counts the words of UTF-8 files, in a shared-memory hash table that a kernel fills with atomics.

A word is a run of characters between white space. The result is checked against
`collections.Counter`.
"""

import argparse
import re
import sys
import time
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np

import usmrt

KERNEL = Path(__file__).with_suffix(".hip")


def table_size(text_bytes: int) -> int:
    """A first guess, and a power of two. Prose has far fewer distinct words than this."""
    return 1 << min(max(text_bytes // 16, 1024), 1 << 20).bit_length()


def fill_table(q: usmrt.Queue, program: usmrt.Program, text: usmrt.Array) -> usmrt.Array:
    slots = table_size(text.size)
    while True:
        table = q.zeros(slots, program.struct("Slot"))
        is_full = q.zeros(1, np.uint32)
        q.parallel_for(program["count_words"], text.size, text, text.size, table, slots, is_full)
        if not is_full[0]:  # waits for the kernel
            return table
        slots *= 4


def words_in(table: np.ndarray, data: bytes) -> Counter[bytes]:
    used = table[table["first"] != 0].tolist()
    return Counter({data[first - 1 : first - 1 + length]: count for first, length, count in used})


def text_of(path: Path) -> bytes:
    """UTF-8 in which equal words have equal bytes, and all white space is ASCII."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problem = f"line {line} has the byte {error.object[error.start]:#04x}"
        raise OSError(f"{path} is not UTF-8 text: {problem}. Save it as UTF-8.") from None
    return re.sub(r"[^\S\0-\x7f]", " ", unicodedata.normalize("NFC", text)).encode()


def printable(word: bytes) -> str:
    text = word.decode()[:60]
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--top", type=int, default=10, help="how many words to print")
    options = parser.parse_args()
    sys.stdout.reconfigure(errors="backslashreplace")
    try:
        data = b"".join(text_of(path) + b"\n" for path in options.files)
        q = usmrt.Queue()
        program = q.compile(KERNEL)
        program.struct("Slot")  # compiled now, so that the time below is the count's alone
        started = time.perf_counter()
        table = fill_table(q, program, q.asarray(data)).numpy()
        seconds = time.perf_counter() - started
    except (OSError, usmrt.Error) as error:
        print(f"wordcount: {error}", file=sys.stderr)
        return 2

    counts = words_in(table, data)
    for word, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))[: options.top]:
        print(f"{count:>12,}  {printable(word)}")
    size = len(data) - len(options.files)
    print(f"words:      {counts.total():,} ({len(counts):,} distinct) in {size:,} bytes")
    print(f"device:     {q.device.selector}, {q.device.name} (migration: {q.context.migration})")
    print(f"prefetches: {q.context.stats.prefetches}")
    print(f"time:       {seconds * 1e3:.1f} ms")
    matches = counts == Counter(data.split())
    print(f"check:      {'matches' if matches else 'DIFFERS FROM'} collections.Counter")
    return 0 if matches else 1


if __name__ == "__main__":
    sys.exit(main())
