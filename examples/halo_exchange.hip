// One step of heat diffusion, on `rows` rows that start at `next`. `now` starts one row higher,
// and ends one row lower. The first and last columns keep their temperature.
__global__ void diffuse(const double* now, double* next, int rows, int columns) {
    size_t cell = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (cell >= (size_t)rows * columns) return;
    int column = cell % columns;
    const double* here = now + columns + cell;
    if (column == 0 || column == columns - 1) {
        next[cell] = *here;
    } else {
        next[cell] = 0.25 * ((here[-columns] + here[columns]) + (here[-1] + here[1]));
    }
}
