// A kernel's workgroups take turns on its queue's thread. One more is let in at each round for as
// long as they fit the GPU, so that short ones run alone, and long ones can wait for each other.
#include "dispatch.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <list>

#include "code.h"

namespace {

using Packet = hsa_kernel_dispatch_packet_t;
using Triple = std::array<u32, 3>;

constexpr int STEPS_PER_TURN = 200;

// A wave's registers are large, so they are kept for the thread's next kernel.
thread_local std::vector<std::unique_ptr<Wave>> spare_waves;

struct Workgroup {
    std::vector<u8> lds;
    std::vector<std::unique_ptr<Wave>> waves;

    ~Workgroup() { std::ranges::move(waves, std::back_inserter(spare_waves)); }

    Wave& add_wave() {
        if (spare_waves.empty()) spare_waves.emplace_back(new Wave);
        waves.push_back(std::move(spare_waves.back()));
        spare_waves.pop_back();
        return *waves.back();
    }
    size_t count(Wave::State state) const {
        return std::ranges::count(waves, state, [](auto& wave) { return wave->state; });
    }
};

// With register indexing on, M0 is added to the registers of some sources, or of the result.
Instruction with_indexed_registers(const Wave& wave, Instruction instruction) {
    for (int bit = 0; bit < 4; ++bit) {
        Operand& operand = instruction.operands[(bit + 1) % 4];
        if (wave.indexed >> bit & 1 && operand.kind == Operand::VECTOR)
            operand.first += wave.scalars[M0];
    }
    return instruction;
}

void run_in_special_mode(Wave& wave, const Instruction& given) {
    constexpr int ROUNDINGS[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    Instruction instruction = with_indexed_registers(wave, given);
    std::fesetround(ROUNDINGS[wave.mode >> (instruction.is_single_precision ? 0 : 2) & 3]);
    if (instruction.moves_lanes)
        run_with_moved_lanes(wave, instruction);
    else
        (*instruction.meaning)(wave, instruction);
    std::fesetround(FE_TONEAREST);
}

void take_turn(Wave& wave, Code& code) {
    bool may_pass =
        wave.state == Wave::AT_GRID_BARRIER && wave.grid_barrier != wave.grid->barriers_passed;
    if (may_pass || wave.state == Wave::PAUSED) wave.state = Wave::RUNNING;
    for (int step = 0; step < STEPS_PER_TURN && wave.state == Wave::RUNNING; ++step) {
        const Instruction& instruction = code.at(wave.pc);
        wave.pc += instruction.size;
        if (instruction.is_vector && (instruction.moves_lanes || wave.indexed || wave.mode & 15))
            run_in_special_mode(wave, instruction);
        else
            (*instruction.meaning)(wave, instruction);
    }
    wave.grid->is_polling |= wave.state == Wave::PAUSED;
}

class Launch {
   public:
    Launch(Agent gpu, const Packet& packet, u64 queue, u64 packet_index)
        : packet(packet),
          queue(queue),
          packet_index(packet_index),
          grid{GpuMemory(gpu)},
          block{packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z},
          threads{packet.grid_size_x, packet.grid_size_y, packet.grid_size_z} {
        for (int axis = 0; axis < 3; ++axis) {
            if (axis >= (packet.setup & 3)) block[axis] = threads[axis] = 1;
            groups[axis] = round_up(threads[axis], block[axis]) / block[axis];
        }
        grid.memory.read(packet.kernel_object, &descriptor, sizeof descriptor);
        auto guard = address_space::lock();
        code = address_space::find(packet.kernel_object)->code;
        if (!code) memory_fault("instruction", packet.kernel_object);
    }

    bool run() {
        u32 block_size = block[0] * block[1] * block[2];
        if (packet.group_segment_size > LDS_BYTES || block_size > 1024) return false;
        size_t most_resident =
            COMPUTE_UNITS * WAVES_PER_UNIT / (round_up(block_size, LANES) / LANES);
        u64 total = u64{groups[0]} * groups[1] * groups[2], started = 0;
        std::list<Workgroup> resident;
        grid.memory.begin_kernel();
        while (started < total || !resident.empty()) {
            if (started < total && resident.size() < most_resident)
                start(resident.emplace_back(), started++);
            for (Workgroup& group : resident)
                if (!advance(group)) return false;
            resident.remove_if(
                [](Workgroup& group) { return group.count(Wave::FINISHED) == group.waves.size(); });
            // Whoever it waits for may need this processor.
            if (std::exchange(grid.is_polling, false) && started == total && !resident.empty())
                sched_yield();
        }
        grid.memory.end_kernel();
        return true;
    }

   private:
    bool advance(Workgroup& group) {
        for (auto& wave : group.waves) take_turn(*wave, *code);
        if (group.count(Wave::AT_BARRIER) + group.count(Wave::FINISHED) == group.waves.size())
            for (auto& wave : group.waves)
                if (wave->state == Wave::AT_BARRIER) wave->state = Wave::RUNNING;
        return group.count(Wave::TRAPPED) == 0;
    }

    void start(Workgroup& group, u64 number) {
        Triple index{u32(number % groups[0]), u32(number / groups[0] % groups[1]),
                     u32(number / groups[0] / groups[1])};
        Triple size;
        for (int axis = 0; axis < 3; ++axis)
            size[axis] = std::min(block[axis], threads[axis] - index[axis] * block[axis]);
        group.lds.assign(round_up(packet.group_segment_size, 512), 0xcd);  // never zeroed
        u32 count = size[0] * size[1] * size[2];
        for (u32 first = 0; first < count; first += LANES) {
            Wave& wave = group.add_wave();
            wave.state = Wave::RUNNING;
            wave.pc = packet.kernel_object + descriptor.entry_offset;
            wave.mode = wave.indexed = 0;
            wave.grid = &grid;
            wave.lds = group.lds;
            wave.scratch_per_lane = round_up(packet.private_segment_size, 16);
            wave.scratch.resize(u64{LANES} * wave.scratch_per_lane);
            set_scalars(wave, index);
            wave.set_pair(EXEC, ~u64{0} >> (LANES - std::min<u32>(LANES, count - first)));
            for (int lane : ActiveLanes(wave))
                wave.vectors[0][lane] = packed_id(first + lane, size);
        }
    }

    // The descriptor says which values a kernel wants, and they follow each other in this order.
    void set_scalars(Wave& wave, Triple group) const {
        std::ranges::fill(wave.scalars, 0);
        int next = descriptor.properties & 1 ? 4 : 0;  // the scratch buffer, which is implied here
        u64 flat_scratch = 0;
        u64 offered[] = {(u64)&packet, queue, (u64)packet.kernarg_address, packet_index,
                         flat_scratch};
        for (int bit = 1; bit <= 5; ++bit)
            if (descriptor.properties >> bit & 1) {
                wave.set_pair(next, offered[bit - 1]);
                next += 2;
            }
        if (descriptor.properties >> 6 & 1) wave.scalars[next] = packet.private_segment_size;
        next = descriptor.resources2 >> 1 & 31;
        for (int axis = 0; axis < 3; ++axis)
            if (descriptor.resources2 >> (7 + axis) & 1) wave.scalars[next++] = group[axis];
        wave.scalars[SHARED_BASE + 1] = SHARED_APERTURE;
        wave.scalars[PRIVATE_BASE + 1] = PRIVATE_APERTURE;
    }

    // Ten bits for each axis that the kernel asks for.
    u32 packed_id(u32 thread, Triple size) const {
        u32 axes = (descriptor.resources2 >> 11 & 3) + 1;
        u32 id =
            thread % size[0] | thread / size[0] % size[1] << 10 | thread / size[0] / size[1] << 20;
        return id & ((1u << 10 * axes) - 1);
    }

    const Packet& packet;
    u64 queue, packet_index;
    Grid grid;
    Triple block, threads, groups;
    KernelDescriptor descriptor;
    std::shared_ptr<Code> code;
};

}  // namespace

bool run_kernel(Agent gpu, const Packet& packet, u64 queue, u64 packet_index) {
    return Launch(gpu, packet, queue, packet_index).run();
}
