// Breadth-first search, one level for each launch, over nodes that point to each other.

struct Node {
    int distance;  // -1 until it is reached
    int degree;
    Node** neighbours;
};

// The nodes are in no argument: only the frontier's pointers lead to them.
__global__ void expand(Node* const* frontier, unsigned size, Node** next, unsigned* next_size,
                       int distance) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= size) return;
    const Node* node = frontier[i];
    for (int edge = 0; edge < node->degree; ++edge) {
        Node* neighbour = node->neighbours[edge];
        if (atomicCAS(&neighbour->distance, -1, distance) == -1)
            next[atomicAdd(next_size, 1u)] = neighbour;
    }
}
