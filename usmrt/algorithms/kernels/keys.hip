// The order of keys. Given: Element, the unsigned type Bits of a key or of each part of a complex
// one, its KIND as a NumPy letter, and for floats INFINITY_BITS.

constexpr int PARTS = sizeof(Element) / sizeof(Bits);
constexpr Bits SIGN = Bits(1) << (8 * sizeof(Bits) - 1);

struct Key {
    Bits parts[PARTS];
};

__device__ inline bool is_nan(Bits bits) { return Bits(bits & ~SIGN) > INFINITY_BITS; }

// An unsigned number that sorts as the bits' value does. Both zeros tie, and NaNs tie at the top.
__device__ inline Bits ordered(Bits bits) {
    if (KIND == 'u') return bits;
    if (KIND == 'i') return bits ^ SIGN;
    Bits magnitude = bits & ~SIGN;
    return is_nan(bits) ? Bits(~Bits(0)) : bits & SIGN ? SIGN - magnitude : SIGN + magnitude;
}

// A key whose parts are ordered().
struct Order {
    Bits parts[PARTS];

    // As in NumPy, complex numbers with a NaN come last, grouped by which parts are NaN.
    __device__ unsigned nan_group() const {
        return PARTS == 1 ? 0 : 2 * !Bits(~parts[0]) + !Bits(~parts[PARTS - 1]);
    }

    __device__ bool is_below(Order other) const {
        if (nan_group() != other.nan_group()) return nan_group() < other.nan_group();
        if (PARTS > 1 && parts[0] != other.parts[0]) return parts[0] < other.parts[0];
        return parts[PARTS - 1] < other.parts[PARTS - 1];
    }
};

__device__ inline Order order_of(Key key) {
    Order order;
    for (int part = 0; part < PARTS; ++part) order.parts[part] = ordered(key.parts[part]);
    return order;
}
