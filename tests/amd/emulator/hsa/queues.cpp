// Hardware queues. Each has a thread that carries out its packets one after another, as a GPU
// does when their barrier bits are set. Different queues run side by side.
#include <hsa/amd_hsa_queue.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "../isa/dispatch.h"
#include "hsa.h"

namespace {

using Packet = hsa_kernel_dispatch_packet_t;  // the others have its size, header and signal

struct Queue {
    amd_queue_t shared;  // first, since HSA's handle points to it
    Agent gpu;
    void (*report_error)(hsa_status_t, hsa_queue_t*, void*);
    void* report_data;
    std::mutex mutex{};
    std::condition_variable doorbell{};
    i64 last_rung = -1;
    std::atomic<bool> is_closing = false;
    std::thread thread{};
};

std::atomic_ref<u64> write_index(const hsa_queue_t* queue) {
    return std::atomic_ref<u64>((u64&)((amd_queue_t*)queue)->write_dispatch_id);
}

std::atomic_ref<u64> read_index(const hsa_queue_t* queue) {
    return std::atomic_ref<u64>((u64&)((amd_queue_t*)queue)->read_dispatch_id);
}

int type_of(Packet& packet) { return std::atomic_ref(packet.header).load() & 0xff; }

// False if a kernel trapped.
bool carry_out(Queue& queue, Packet& packet, u64 index) {
    auto wait_for = [&](hsa_signal_t signal, auto is_over) {
        if (!signal.handle) return;
        signals::wait_until([&] { return queue.is_closing || is_over(signals::value(signal)); });
    };
    switch (type_of(packet)) {
        case HSA_PACKET_TYPE_KERNEL_DISPATCH:
            return run_kernel(queue.gpu, packet, (u64)&queue.shared, index);
        case HSA_PACKET_TYPE_BARRIER_AND:
            for (hsa_signal_t signal : ((hsa_barrier_and_packet_t&)packet).dep_signal)
                wait_for(signal, [](i64 value) { return value == 0; });
            return true;
        case HSA_PACKET_TYPE_VENDOR_SPECIFIC: {
            auto& barrier = (hsa_amd_barrier_value_packet_t&)packet;
            if (barrier.header.AmdFormat != HSA_AMD_PACKET_TYPE_BARRIER_VALUE) break;
            auto condition = (hsa_signal_condition_t)barrier.cond;
            wait_for(barrier.signal, [&](i64 value) {
                return signals::is_met(value & barrier.mask, condition, barrier.value);
            });
            return true;
        }
    }
    not_modelled("a type of packet");
}

void serve(Queue& queue) {
    hsa_queue_t& handle = queue.shared.hsa_queue;
    for (i64 index = 0;; ++index) {
        Packet& packet = ((Packet*)handle.base_address)[index % handle.size];
        {
            std::unique_lock guard(queue.mutex);
            queue.doorbell.wait(guard, [&] {
                bool is_written = type_of(packet) != HSA_PACKET_TYPE_INVALID;
                return queue.is_closing || (queue.last_rung >= index && is_written);
            });
        }
        if (queue.is_closing) return;
        u64 start_ns = now_ns();
        if (!carry_out(queue, packet, index))
            return queue.report_error(HSA_STATUS_ERROR_EXCEPTION, &handle, queue.report_data);
        hsa_signal_t completion = packet.completion_signal;
        std::atomic_ref(packet.header) = HSA_PACKET_TYPE_INVALID;
        read_index(&handle) = index + 1;
        signals::complete(completion, start_ns);
    }
}

}  // namespace

void ring_doorbell(amd_signal_t& doorbell, i64 packet) {
    auto& queue = *(Queue*)doorbell.queue_ptr;
    std::lock_guard guard(queue.mutex);
    queue.last_rung = std::max(queue.last_rung, packet);
    queue.doorbell.notify_one();
}

hsa_status_t hsa_queue_create(hsa_agent_t gpu, u32 size, hsa_queue_type32_t type,
                              void (*report_error)(hsa_status_t, hsa_queue_t*, void*), void* data,
                              u32, u32, hsa_queue_t** result) {
    static std::atomic<u64> next_id;
    auto* queue = new (allocate_shared_with_gpus(sizeof(Queue)))
        Queue{{}, (Agent)gpu.handle, report_error, data};
    auto* packets = (Packet*)allocate_shared_with_gpus(size * sizeof(Packet));
    for (Packet& packet : std::span(packets, size)) packet.header = HSA_PACKET_TYPE_INVALID;

    hsa_queue_t& handle = queue->shared.hsa_queue;
    handle.type = type;
    handle.features = HSA_QUEUE_FEATURE_KERNEL_DISPATCH;
    handle.base_address = packets;
    handle.size = size;
    handle.id = next_id++;
    hsa_signal_create(0, 0, nullptr, &handle.doorbell_signal);
    auto& doorbell = *(amd_signal_t*)handle.doorbell_signal.handle;
    doorbell.kind = AMD_SIGNAL_KIND_DOORBELL;
    doorbell.queue_ptr = &queue->shared;
    queue->shared.group_segment_aperture_base_hi = SHARED_APERTURE;
    queue->shared.private_segment_aperture_base_hi = PRIVATE_APERTURE;

    queue->thread = std::thread(serve, std::ref(*queue));
    ++counters.hardware_queues;
    *result = &handle;
    return OK;
}

hsa_status_t hsa_queue_destroy(hsa_queue_t* handle) {
    auto* queue = (Queue*)handle;
    queue->is_closing = true;
    hsa_signal_store_relaxed(handle->doorbell_signal, 0);
    signals::announce_change();
    queue->thread.join();
    --counters.hardware_queues;
    hsa_signal_destroy(handle->doorbell_signal);
    hsa_amd_memory_pool_free(handle->base_address);
    queue->~Queue();
    return hsa_amd_memory_pool_free(queue);
}

u64 hsa_queue_add_write_index_screlease(const hsa_queue_t* queue, u64 count) {
    return write_index(queue).fetch_add(count);
}

u64 hsa_queue_load_write_index_relaxed(const hsa_queue_t* queue) { return write_index(queue); }
u64 hsa_queue_load_read_index_relaxed(const hsa_queue_t* queue) { return read_index(queue); }
u64 hsa_queue_load_read_index_scacquire(const hsa_queue_t* queue) { return read_index(queue); }
