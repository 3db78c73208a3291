"""How much faster a second process loads a program than the first compiled it.

python benchmarks/cache.py [--device cpu] [--rounds 5]
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile

TARGET = 5.0

CHILD = '''
import json, sys, time
import usmrt

SOURCE = """
struct Node { int value; Node* next; };
__global__ void histogram(const unsigned char* data, unsigned* bins, size_t n) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&bins[data[i]], 1u);
}
__global__ void total(const Node* node, int* out) {
    for (; node; node = node->next) *out += node->value;
}
"""
queue = usmrt.Queue(sys.argv[1])
started = []
sys.addaudithook(lambda event, _: started.append(event) if event == "subprocess.Popen" else None)
start = time.perf_counter()
queue.compile(SOURCE + "// " + sys.argv[2])["histogram"]
seconds = time.perf_counter() - start
print(json.dumps([seconds, len(started), "clang.cindex" in sys.modules, queue.device.name]))
'''


def load_in_new_process(device: str, folder: str, variant: int) -> tuple[float, int, bool, str]:
    """Seconds taken, programs started, whether libclang was loaded, and the device's name."""
    output = subprocess.check_output(
        [sys.executable, "-c", CHILD, device, str(variant)],
        env={**os.environ, "USMRT_CACHE_DIR": folder},
    )
    seconds, started, used_libclang, name = json.loads(output)
    return seconds, started, used_libclang, name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    misses, hits = [], []
    with tempfile.TemporaryDirectory() as folder:
        for variant in range(arguments.rounds):
            misses.append(load_in_new_process(arguments.device, folder, variant)[0])
            seconds, started, used_libclang, name = load_in_new_process(
                arguments.device, folder, variant
            )
            if started or used_libclang:
                sys.exit(f"a hit started {started} programs; libclang loaded: {used_libclang}")
            hits.append(seconds)

    print(f"{name}, best of {arguments.rounds}")
    print(f"first process, compiling  {min(misses) * 1e3:8.1f} ms")
    print(f"second process, cached    {min(hits) * 1e3:8.1f} ms")
    print(f"{min(misses) / min(hits):.0f}x faster (target: {TARGET:.0f}x)")


if __name__ == "__main__":
    main()
