// HIP's complex types are vectors, whose * and / work on each part alone.
template <class Real> struct Complex {
    Real x, y;

    Complex() = default;
    __device__ Complex(Real x, Real y = 0) : x(x), y(y) {}
    template <class Other> __device__ explicit Complex(Complex<Other> z) : x(z.x), y(z.y) {}

    __device__ Real real() const { return x; }
    __device__ Real imag() const { return y; }

    friend __device__ Real abs(Complex z) { return Real(hypot(double(z.x), double(z.y))); }
    friend __device__ Complex conj(Complex z) { return {z.x, -z.y}; }
    friend __device__ Complex operator-(Complex z) { return {-z.x, -z.y}; }
    friend __device__ Complex operator+(Complex a, Complex b) { return {a.x + b.x, a.y + b.y}; }
    friend __device__ Complex operator-(Complex a, Complex b) { return {a.x - b.x, a.y - b.y}; }
    friend __device__ Complex operator*(Complex a, Complex b) {
        return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
    }
    friend __device__ bool operator==(Complex a, Complex b) { return a.x == b.x && a.y == b.y; }
    friend __device__ bool operator!=(Complex a, Complex b) { return !(a == b); }

    // NumPy's order: by real part, then by imaginary part, and false beside a NaN.
    friend __device__ bool operator<(Complex a, Complex b) {
        return a == a && b == b && (a.x < b.x || (a.x == b.x && a.y < b.y));
    }
    friend __device__ bool operator>(Complex a, Complex b) { return b < a; }
    friend __device__ bool operator<=(Complex a, Complex b) { return a < b || a == b; }
    friend __device__ bool operator>=(Complex a, Complex b) { return b <= a; }
};
