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
