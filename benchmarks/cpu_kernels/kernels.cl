// kernels.hip has the same kernels, statement for statement.

kernel void axpy(global const float* x, global const float* y, global float* out, int n) {
    int i = get_global_id(0);
    if (i < n) out[i] = 2.5f * x[i] + y[i];
}

kernel void stencil(global const float* in, global float* out, int n) {
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x > 0 && x < n - 1 && y > 0 && y < n - 1) {
        int i = y * n + x;
        out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
    }
}

kernel void histogram(global const unsigned short* data, global unsigned* bins, int n) {
    int i = get_global_id(0);
    if (i < n) atomic_add(&bins[data[i]], 1u);
}

kernel void nbody(global const float4* bodies, global float4* out, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    float4 self = bodies[i];
    float ax = 0, ay = 0, az = 0;
    for (int j = 0; j < n; ++j) {
        float4 other = bodies[j];
        float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
        float inverse = 1.0f / sqrt(dx * dx + dy * dy + dz * dz + 0.01f);
        float pull = other.w * inverse * inverse * inverse;
        ax += pull * dx;
        ay += pull * dy;
        az += pull * dz;
    }
    out[i] = (float4)(ax, ay, az, 0);
}

kernel void reduction(global const float* in, global float* sums, int n) {
    local float partial[256];
    unsigned t = get_local_id(0);
    unsigned i = get_global_id(0);
    partial[t] = i < n ? in[i] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (unsigned s = get_local_size(0) / 2; s > 0; s >>= 1) {
        if (t < s) partial[t] += partial[t + s];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (t == 0) sums[get_group_id(0)] = partial[0];
}

// An inclusive scan of each block.
kernel void scan(global const int* in, global int* out, int n) {
    local int partial[256];
    unsigned t = get_local_id(0);
    unsigned i = get_global_id(0);
    partial[t] = i < n ? in[i] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (unsigned offset = 1; offset < get_local_size(0); offset *= 2) {
        int before = 0;
        if (t >= offset) before = partial[t - offset];
        barrier(CLK_LOCAL_MEM_FENCE);
        partial[t] += before;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (i < n) out[i] = partial[t];
}

#define TILE 16

kernel void matmul(global const float* a, global const float* b, global float* out, int n) {
    local float a_tile[TILE][TILE];
    local float b_tile[TILE][TILE];
    int tx = get_local_id(0), ty = get_local_id(1);
    int row = get_group_id(1) * TILE + ty;
    int column = get_group_id(0) * TILE + tx;
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        a_tile[ty][tx] = a[row * n + start + tx];
        b_tile[ty][tx] = b[(start + ty) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; ++k) sum += a_tile[ty][k] * b_tile[k][tx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[row * n + column] = sum;
}

// The rest work in warps of 32: sub-groups where a kernel can ask for that size, else local memory.

#ifdef cl_intel_required_subgroup_size
#define IN_WARPS __attribute__((intel_reqd_sub_group_size(32)))
#define shuffle_xor(cells, value, distance) intel_sub_group_shuffle_xor(value, distance)
#else
#define IN_WARPS
float shuffle_xor(local float* cells, float value, int distance) {
    cells[get_local_id(0)] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    value = cells[get_local_id(0) ^ distance];
    barrier(CLK_LOCAL_MEM_FENCE);
    return value;
}
#endif

float warp_sum(local float* cells, float value) {
    for (int distance = 16; distance > 0; distance /= 2) value += shuffle_xor(cells, value, distance);
    return value;
}

float warp_max(local float* cells, float value) {
    for (int distance = 16; distance > 0; distance /= 2) {
        value = fmax(value, shuffle_xor(cells, value, distance));
    }
    return value;
}

IN_WARPS kernel void shuffle_sum(global const float* in, global float* sums, int n) {
    local float partial[8], cells[256];
    unsigned t = get_local_id(0);
    unsigned i = get_global_id(0);
    float sum = warp_sum(cells, i < n ? in[i] : 0);
    if (t % 32 == 0) partial[t / 32] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    sum = warp_sum(cells, t < 8 ? partial[t] : 0);
    if (t == 0) sums[get_group_id(0)] = sum;
}

// A sparse matrix times a vector, with a warp for each row. So too the next two.
IN_WARPS kernel void spmv(global const int* starts, global const int* columns,
                          global const float* values, global const float* x, global float* out,
                          int n) {
    local float cells[256];
    int row = get_global_id(0) / 32, lane = get_local_id(0) % 32;
    float sum = 0;
    for (int k = starts[row] + lane; k < starts[row + 1]; k += 32) sum += values[k] * x[columns[k]];
    sum = warp_sum(cells, sum);
    if (lane == 0) out[row] = sum;
}

IN_WARPS kernel void softmax(global const float* in, global float* out, int n) {
    local float cells[256];
    int row = get_global_id(0) / 32, lane = get_local_id(0) % 32;
    float most = -INFINITY, sum = 0;
    for (int k = lane; k < n; k += 32) most = fmax(most, in[row * n + k]);
    most = warp_max(cells, most);
    for (int k = lane; k < n; k += 32) sum += exp(in[row * n + k] - most);
    sum = warp_sum(cells, sum);
    for (int k = lane; k < n; k += 32) out[row * n + k] = exp(in[row * n + k] - most) / sum;
}

IN_WARPS kernel void layer_norm(global const float* in, global float* out, int n) {
    local float cells[256];
    int row = get_global_id(0) / 32, lane = get_local_id(0) % 32;
    float sum = 0, squares = 0;
    for (int k = lane; k < n; k += 32) sum += in[row * n + k];
    float mean = warp_sum(cells, sum) / n;
    for (int k = lane; k < n; k += 32) {
        float apart = in[row * n + k] - mean;
        squares += apart * apart;
    }
    float scale = 1.0f / sqrt(warp_sum(cells, squares) / n + 1e-5f);
    for (int k = lane; k < n; k += 32) out[row * n + k] = (in[row * n + k] - mean) * scale;
}
