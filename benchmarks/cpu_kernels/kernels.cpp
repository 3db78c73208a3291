// Each kernel's job as one would write it with OpenMP. Those with barriers need none here, so
// they do less work than the kernels do.
#include <cmath>

struct Body {
    float x, y, z, w;
};

extern "C" {

void axpy(const float* x, const float* y, float* out, int n) {
#pragma omp parallel for simd
    for (int i = 0; i < n; ++i) out[i] = 2.5f * x[i] + y[i];
}

void stencil(const float* in, float* out, int n) {
#pragma omp parallel for
    for (int y = 1; y < n - 1; ++y) {
#pragma omp simd
        for (int x = 1; x < n - 1; ++x) {
            int i = y * n + x;
            out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
        }
    }
}

void histogram(const unsigned short* data, unsigned* bins, int n) {
#pragma omp parallel for
    for (int i = 0; i < n; ++i) {
#pragma omp atomic
        bins[data[i]] += 1;
    }
}

void nbody(const Body* bodies, Body* out, int n) {
#pragma omp parallel for
    for (int i = 0; i < n; ++i) {
        Body self = bodies[i];
        float ax = 0, ay = 0, az = 0;
#pragma omp simd reduction(+ : ax, ay, az)
        for (int j = 0; j < n; ++j) {
            float dx = bodies[j].x - self.x, dy = bodies[j].y - self.y, dz = bodies[j].z - self.z;
            float inverse = 1.0f / std::sqrt(dx * dx + dy * dy + dz * dz + 0.01f);
            float pull = bodies[j].w * inverse * inverse * inverse;
            ax += pull * dx;
            ay += pull * dy;
            az += pull * dz;
        }
        out[i] = {ax, ay, az, 0};
    }
}

void reduction(const float* in, float* sums, int n) {
#pragma omp parallel for
    for (int block = 0; block < n / 256; ++block) {
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int t = 0; t < 256; ++t) sum += in[block * 256 + t];
        sums[block] = sum;
    }
}

void scan(const int* in, int* out, int n) {
#pragma omp parallel for
    for (int block = 0; block < n / 256; ++block) {
        int sum = 0;
        for (int i = block * 256; i < block * 256 + 256; ++i) {
            sum += in[i];
            out[i] = sum;
        }
    }
}

void matmul(const float* a, const float* b, float* out, int n) {
#pragma omp parallel for
    for (int row = 0; row < n; ++row) {
        for (int column = 0; column < n; ++column) out[row * n + column] = 0;
        for (int k = 0; k < n; ++k) {
            float factor = a[row * n + k];
#pragma omp simd
            for (int column = 0; column < n; ++column) {
                out[row * n + column] += factor * b[k * n + column];
            }
        }
    }
}

}
