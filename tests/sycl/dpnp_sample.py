"""Runs a seeded sample of dpnp's own tests on usmrt, and what fails there on Intel's CPU device.

    eval "$(.ci/sycl)"
    python -m tests.sycl.dpnp_sample --count 1000 [--as-gpu] [--seed N] [test_sort.py ...]

It exits with 0 if every test that fails on usmrt fails on Intel's OpenCL device too. With --as-gpu,
tests that need oneMKL's GPU code are counted apart, as refused. This file is also the pytest
plug-in that picks the tests and records their outcomes.
"""

import argparse
import collections
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

_JOB = "USMRT_TEST_DPNP_JOB"
_SECONDS_PER_TEST = 300
_UNSERVED = "BLAS, LAPACK and FFT"


def site_packages():
    return next(Path(os.environ["USMRT_TEST_SYCL"], "dpnp", "lib").glob("python*/site-packages"))


def on_intel():
    """The variables that give SYCL Intel's OpenCL CPU device."""
    library = site_packages().parent.parent / "libintelocl.so"
    return {
        "OCL_ICD_FILENAMES": str(library),
        "LD_LIBRARY_PATH": str(library.parent),
        "ONEAPI_DEVICE_SELECTOR": "opencl:cpu",
    }


def outcomes(prefix, variables, files, log, **choice):
    """Each test's outcome, by its id. A test that ends the process has "crashed"."""
    root = site_packages()
    paths = [root, Path(__file__).parent, *filter(None, [os.environ.get("PYTHONPATH")])]
    command = [
        *prefix,
        sys.executable,
        "-P",
        "-m",
        "pytest",
        "-q",
        "-p",
        "dpnp_sample",
        "--tb=line",
    ]
    command += ["-p", "no:cacheprovider", f"--timeout={_SECONDS_PER_TEST}", "--assert=plain"]
    command += ["--timeout-method=thread", "--rootdir=.", *files]
    variables = {**os.environ, **variables, "PYTHONPATH": os.pathsep.join(map(str, paths))}
    log.touch()
    while True:
        size = log.stat().st_size
        variables[_JOB] = json.dumps({"log": str(log), **choice})
        result = subprocess.run(
            command, cwd=root / "dpnp" / "tests", env=variables, capture_output=True, text=True
        )
        found = _read(log)
        if result.returncode in (0, 1, 5) and found and _is_finished(log):
            return found
        if log.stat().st_size == size:
            raise SystemExit(f"pytest ran no test:\n{result.stdout[-3000:]}{result.stderr[-3000:]}")


def _read(log):
    entries = map(json.loads, log.read_text().splitlines())
    return {entry["id"]: entry for entry in entries if entry}


def _is_finished(log):
    return log.read_text().endswith("{}\n")


def _record(**entry):
    with open(json.loads(os.environ[_JOB])["log"], "a") as log:
        print(json.dumps(entry), file=log)


def pytest_collection_modifyitems(items):
    job = json.loads(os.environ[_JOB])
    names = sorted(item.nodeid for item in items)
    chosen = job.get("only") or random.Random(job["seed"]).sample(names, job["count"])
    done, by_name = _read(Path(job["log"])), {item.nodeid: item for item in items}
    items[:] = [by_name[name] for name in chosen if name not in done]  # any first part is a sample


def pytest_runtest_logstart(nodeid):
    _record(id=nodeid, outcome="crashed", detail="")


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        detail = f"{report.longreprtext[-600:]}\n{report.capstderr[-600:]}" * report.failed
        is_refused = report.failed and _UNSERVED in report.capstderr
        _record(
            id=report.nodeid, outcome="refused" if is_refused else report.outcome, detail=detail
        )


def pytest_unconfigure():
    _record()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--as-gpu", action="store_true")
    parser.add_argument("--log", type=Path, help="keeps the outcomes here, and resumes from them")
    parser.add_argument("files", nargs="*", default=["."], help="below dpnp/tests (default: all)")
    options = parser.parse_args()
    run = [sys.executable, "-m", "usmrt", "run", *["--as-gpu"] * options.as_gpu]
    with tempfile.TemporaryDirectory() as folder:
        log = (options.log or Path(folder, "usmrt")).absolute()
        ours = outcomes(run, {}, options.files, log, seed=options.seed, count=options.count)
        failed = [name for name, each in ours.items() if each["outcome"] in ("failed", "crashed")]
        files = sorted({name.partition("::")[0] for name in failed})
        theirs = failed and outcomes([], on_intel(), files, Path(folder, "intel"), only=failed)
    only_here = [name for name in failed if theirs[name]["outcome"] == "passed"]
    for name in only_here:
        print(f"{name} {ours[name]['outcome']}\n{ours[name]['detail']}")
    counts = collections.Counter(each["outcome"] for each in ours.values())
    print(", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())))
    print(f"{len(only_here)} of the {len(failed)} that do not pass here pass on Intel's device")
    return int(bool(only_here) or not counts["passed"])


if __name__ == "__main__":
    sys.exit(main())
