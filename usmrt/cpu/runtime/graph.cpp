// Graphs, built node by node. A node follows only earlier ones, so their order is a valid one.
#include "devices.h"
#include "execution.h"
#include "pool.h"
#include "transfers.h"

namespace usmrt {

class KernelNode {
public:
    explicit KernelNode(const hipKernelNodeParams& node)
        : launch_(node.func, node.gridDim, node.blockDim, node.sharedMemBytes, node.kernelParams,
                  node.extra),
          module_(launch_.function->module->shared_from_this()),
          arguments_(launch_.function->argument_bytes / sizeof(Line) + 1) {
        launch_.pack_arguments(node.kernelParams, reinterpret_cast<char*>(arguments_.data()));
    }

    int device() const { return module_->device; }
    void run(const Reach& reach, const Executor& executor) const {
        execute(launch_, &reach, executor);
    }

private:
    struct alignas(Stream::command_alignment) Line {
        char bytes[Stream::command_alignment];
    };

    Launch launch_;
    std::shared_ptr<Module> module_;
    std::vector<Line> arguments_;
};

// An empty node has neither a kernel nor a transfer.
struct Node {
    std::shared_ptr<const KernelNode> kernel;
    std::shared_ptr<Command> transfer;
    unsigned predecessors = 0;
    std::vector<unsigned> successors;

    void run(const Reach& reach, const Executor& executor) const noexcept {
        try {
            if (kernel) {
                kernel->run(reach, executor);
            } else if (transfer) {
                transfer->run(executor);
            }
        } catch (const std::exception& error) {
            executor.progress.add_fault(format("a graph node could not run: %s", error.what()));
        }
    }
};

// A node's handle is the graph's serial number and the node's index.
struct Graph {
    static inline std::atomic<uint32_t> created{0};

    hipGraphNode_t handle_of(size_t index) const {
        return reinterpret_cast<hipGraphNode_t>(uint64_t(serial) << 32 | index);
    }

    unsigned index_of(hipGraphNode_t handle) const {
        auto index = uint32_t(uintptr_t(handle));
        require(index < nodes.size() && handle == handle_of(index), "the node is not in the graph");
        return index;
    }

    uint32_t serial = ++created;
    std::vector<Node> nodes;
    bool is_chain = true;
};

using KernelUpdates = std::unordered_map<unsigned, std::shared_ptr<const KernelNode>>;

// Launches of one graph run one after another, and each applies the updates made before it.
// So only the running launch touches `graph`'s kernels, and an update never disturbs it.
struct GraphExec : std::enable_shared_from_this<GraphExec> {
    Graph graph;
    std::vector<bool> is_kernel;
    std::optional<int> device;  // of its kernels

    std::mutex mutex;
    KernelUpdates updates;
    Point latest_launch;
};

// One launch of a graph with branches.
class Branches final : public Job {
public:
    Branches(const std::vector<Node>& nodes, const Reach& reach, const Executor& executor)
        : nodes_(nodes), reach_(reach), executor_(executor), waiting_for_(nodes.size()) {
        ready_.reserve(nodes.size());
        for (unsigned index = 0; index < nodes.size(); ++index) {
            waiting_for_[index] = nodes[index].predecessors;
            if (waiting_for_[index] == 0) {
                ready_.push_back(index);
            }
        }
        unclaimed_ = ready_.size();
    }

    bool has_work() const override { return unclaimed_ > 0; }

    void work() noexcept override {
        std::unique_lock lock(mutex_);
        while (unclaimed_ > 0) {
            const Node& node = nodes_[ready_[ready_.size() - unclaimed_--]];
            bool has_spare = unclaimed_ > 0;
            lock.unlock();
            if (has_spare) {
                the<Pool>().wake();
                changes_.increment();
            }
            node.run(reach_, executor_);
            lock.lock();
            ++finished_;
            for (unsigned successor : node.successors) {
                if (--waiting_for_[successor] == 0) {
                    ready_.push_back(successor);
                    ++unclaimed_;
                }
            }
        }
        changes_.increment();
    }

    void run() {
        the<Pool>().offer(*this);
        while (finished_ < nodes_.size()) {
            work();
            uint64_t seen = changes_.value();
            if (finished_ < nodes_.size() && !has_work()) {
                changes_.wait(seen + 1);
            }
        }
        the<Pool>().withdraw(*this);
    }

private:
    const std::vector<Node>& nodes_;
    const Reach& reach_;
    const Executor& executor_;
    Counter changes_;
    std::mutex mutex_;
    std::vector<unsigned> waiting_for_;
    std::vector<unsigned> ready_;  // the last `unclaimed_` of them have not been started
    std::atomic<size_t> unclaimed_{0};
    std::atomic<size_t> finished_{0};
};

struct GraphCommand : Command {
    explicit GraphCommand(GraphExec& exec)
        : exec(exec.shared_from_this()),
          updates(std::exchange(exec.updates, {})),
          previous_launch(exec.latest_launch) {}

    void run(const Executor& executor) override {
        previous_launch.wait();
        std::vector<Node>& nodes = exec->graph.nodes;
        for (auto& [index, kernel] : updates) {
            nodes[index].kernel = std::move(kernel);
        }
        if (exec->graph.is_chain || the<Settings>().threads == 1) {
            for (const Node& node : nodes) {
                node.run(reach, executor);
            }
        } else {
            Branches(nodes, reach, executor).run();
        }
    }

    std::shared_ptr<GraphExec> exec;
    KernelUpdates updates;
    Point previous_launch;
    Reach reach;
};

template <class Make>
static hipError_t add_node(hipGraphNode_t* handle, hipGraph_t graph_handle,
                           const hipGraphNode_t* after, size_t count, Make make) {
    return api_call([&] {
        Graph& graph = the<Handles<Graph>>().get(graph_handle);
        require(after || count == 0, "the dependencies are missing");
        std::vector<unsigned> earlier;
        for (size_t i = 0; i < count; ++i) {
            earlier.push_back(graph.index_of(after[i]));
        }
        std::sort(earlier.begin(), earlier.end());
        require(std::adjacent_find(earlier.begin(), earlier.end()) == earlier.end(),
                "a dependency is listed twice");
        Node node;
        make(node);
        node.predecessors = count;

        unsigned index = graph.nodes.size();
        graph.nodes.push_back(std::move(node));
        for (unsigned predecessor : earlier) {
            graph.nodes[predecessor].successors.push_back(index);
        }
        graph.is_chain &= index == 0 || (count > 0 && earlier.back() == index - 1);
        *handle = graph.handle_of(index);
    });
}

USMRT_EXPORT hipError_t hipGraphCreate(hipGraph_t* handle, unsigned flags) {
    return api_call([&] {
        require(flags == 0, "the flags are not 0");
        *handle = the<Handles<Graph>>().add(std::make_shared<Graph>());
    });
}

USMRT_EXPORT hipError_t hipGraphDestroy(hipGraph_t handle) {
    return api_call([&] { the<Handles<Graph>>().remove(handle); });
}

USMRT_EXPORT hipError_t hipGraphAddEmptyNode(hipGraphNode_t* handle, hipGraph_t graph,
                                             const hipGraphNode_t* after, size_t count) {
    return add_node(handle, graph, after, count, [](Node&) {});
}

USMRT_EXPORT hipError_t hipGraphAddKernelNode(hipGraphNode_t* handle, hipGraph_t graph,
                                              const hipGraphNode_t* after, size_t count,
                                              const hipKernelNodeParams* kernel) {
    return add_node(handle, graph, after, count,
                    [&](Node& node) { node.kernel = std::make_shared<KernelNode>(*kernel); });
}

USMRT_EXPORT hipError_t hipGraphAddMemcpyNode(hipGraphNode_t* handle, hipGraph_t graph,
                                              const hipGraphNode_t* after, size_t count,
                                              const hipMemcpy3DParms* copy) {
    return add_node(handle, graph, after, count,
                    [&](Node& node) { node.transfer = std::make_shared<CopyCommand>(*copy); });
}

USMRT_EXPORT hipError_t hipGraphAddMemcpyNode1D(hipGraphNode_t* handle, hipGraph_t graph,
                                                const hipGraphNode_t* after, size_t count,
                                                void* destination, const void* source,
                                                size_t nbytes, hipMemcpyKind) {
    return add_node(handle, graph, after, count, [&](Node& node) {
        node.transfer = std::make_shared<CopyCommand>(destination, source, nbytes);
    });
}

USMRT_EXPORT hipError_t hipGraphAddMemsetNode(hipGraphNode_t* handle, hipGraph_t graph,
                                              const hipGraphNode_t* after, size_t count,
                                              const hipMemsetParams* fill) {
    return add_node(handle, graph, after, count, [&](Node& node) {
        require(fill->width > 0 && fill->height > 0, "the fill is empty");
        node.transfer = std::make_shared<FillCommand>(*fill);
    });
}

USMRT_EXPORT hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* handle, hipGraph_t graph,
                                                     unsigned long long flags) {
    return api_call([&] {
        require(flags == 0, "the flags are not 0");
        auto exec = std::make_shared<GraphExec>();
        exec->graph = the<Handles<Graph>>().get(graph);
        for (const Node& node : exec->graph.nodes) {
            exec->is_kernel.push_back(node.kernel != nullptr);
            if (node.kernel) {
                int device = node.kernel->device();
                require(exec->device.value_or(device) == device, "the kernels are on two devices");
                exec->device = device;
            }
        }
        *handle = the<Handles<GraphExec>>().add(std::move(exec));
    });
}

USMRT_EXPORT hipError_t hipGraphExecKernelNodeSetParams(hipGraphExec_t handle, hipGraphNode_t node,
                                                        const hipKernelNodeParams* parameters) {
    return api_call([&] {
        GraphExec& exec = the<Handles<GraphExec>>().get(handle);
        unsigned index = exec.graph.index_of(node);
        require(exec.is_kernel[index], "the node is not a kernel");
        auto kernel = std::make_shared<KernelNode>(*parameters);
        require(kernel->device() == exec.device, "the kernel was loaded on another device");
        std::lock_guard lock(exec.mutex);
        exec.updates[index] = std::move(kernel);
    });
}

USMRT_EXPORT hipError_t hipGraphLaunch(hipGraphExec_t handle, hipStream_t stream_handle) {
    return api_call([&] {
        GraphExec& exec = the<Handles<GraphExec>>().get(handle);
        Stream& stream = Stream::from(stream_handle);
        require(exec.device.value_or(stream.device) == stream.device,
                "the graph's kernels were loaded on another device");
        std::lock_guard lock(exec.mutex);
        exec.latest_launch = stream.after(stream.submit<GraphCommand>(exec));
    });
}

USMRT_EXPORT hipError_t hipGraphExecDestroy(hipGraphExec_t handle) {
    return api_call([&] { the<Handles<GraphExec>>().remove(handle); });
}

}  // namespace usmrt
