"""Unmodified dpctl, over Intel's SYCL runtime and loader, over usmrt."""

import textwrap

import usmrt

PRELUDE = """
import dpctl, dpctl.memory as memory, numpy as np
from usmrt.interop.unified_runtime import contexts
"""


def script(text):
    return PRELUDE + textwrap.dedent(text)


def test_it_lists_the_device(run_python):
    listing = script("""
        device = dpctl.get_devices(device_type="cpu")[0]
        print(device.name, device.sycl_platform.name, device.filter_string, sep="|")
        assert device.has_aspect_usm_shared_allocations and device.has_aspect_fp64
        assert not device.has_aspect_image
    """)
    assert run_python(listing) == f"{usmrt.Device('cpu').name}|usmrt cpu|hip:cpu:0\n"


def test_it_allocates_copies_fills_and_prefetches(run_python):
    job = script("""
        q = dpctl.SyclQueue("cpu", property="enable_profiling")
        shared = memory.MemoryUSMShared(1 << 16, queue=q)
        device = memory.MemoryUSMDevice(1 << 16, queue=q, alignment=4096)
        host = memory.MemoryUSMHost(1 << 16, queue=q)
        (context,) = contexts()
        for each in (shared, device, host):
            print(each.get_usm_type(), context.pointer_info(each._pointer + 100).kind)

        data = np.random.default_rng(0).integers(0, 256, 1 << 16, np.uint8)
        np.frombuffer(shared, np.uint8)[:] = data
        first = q.memcpy_async(device, shared, data.size)
        second = q.memcpy_async(host, device, data.size, [first])
        second.wait()
        assert bytes(host) == data.tobytes()
        assert first.profiling_info_start <= first.profiling_info_end <= second.profiling_info_end

        device.memset(7)
        assert set(device.copy_to_host()) == {7}

        before = context.stats.prefetches
        q.prefetch(shared, data.size)
        q.mem_advise(shared, data.size, 2)
        print("prefetches", context.stats.prefetches - before)

        del shared, device, each
        print("live", context.stats.live_allocations)
    """)
    assert run_python(job, USMRT_MANAGED="1").splitlines() == [
        "shared shared",
        "device device",
        "host host",
        "prefetches 1",
        "live 1",  # released as Python shuts down, which must be silent
    ]


def test_threads_do_not_deadlock_between_the_gil_and_sycls_locks(run_python):
    job = script("""
        import faulthandler, sys
        from concurrent.futures import ThreadPoolExecutor

        faulthandler.dump_traceback_later(150, exit=True)
        sys.setswitchinterval(1e-5)
        queues = [dpctl.SyclQueue("cpu"), dpctl.SyclQueue("cpu", property="in_order")]

        def work(value):
            exact = 0
            for q in queues * 50:
                shared = memory.MemoryUSMShared(4096, queue=q)
                device = memory.MemoryUSMDevice(4096, queue=q)
                shared.memset(value)
                q.submit_barrier([q.memcpy_async(device, shared, 4096)])
                q.prefetch(shared, 4096)
                q.wait()
                exact += set(device.copy_to_host()) == {value}
            return exact

        with ThreadPoolExecutor(4) as pool:
            print(list(pool.map(work, range(4))))
    """)
    assert run_python(job) == "[100, 100, 100, 100]\n"


def test_the_collector_may_free_memory_in_the_middle_of_a_call(run_python):
    job = script("""
        import gc

        q = dpctl.SyclQueue("cpu")
        kept = memory.MemoryUSMDevice(256, queue=q)
        gc.set_threshold(5, 1, 1000)
        for value in range(200):
            cycle = [memory.MemoryUSMShared(256, queue=q), dpctl.SyclQueue("cpu")]
            cycle[0].memset(value)
            cycle += [q.memcpy_async(kept, cycle[0], 256), cycle]
            del cycle
            q.wait()
            assert set(kept.copy_to_host()) == {value}
        gc.collect()
        print(contexts()[0].stats.live_allocations)
    """)
    assert run_python(job) == "1\n"
