// A gfx90a interpreter. comgr's disassembler decodes; this file gives the text its meaning.
#include "emu.h"
#include <amd_comgr/amd_comgr.h>
#include <dlfcn.h>
#define COMGR(name) ((decltype(&name))dlsym(dlopen("libamd_comgr.so.2", RTLD_NOW | RTLD_NOLOAD), #name))
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <sched.h>
#include <string>
#include <utility>
using std::bit_cast;
using std::string;
using f16 = _Float16;
constexpr u32 VCC = 106, M0 = 124, EXEC = 126, SCC = 128, SHARED = 130, PRIVATE = 132, SHARED_HI = 0x10000,
              PRIVATE_HI = 0x20000;
struct Operand {
    enum { NONE, S, V, INT, LITERAL, REAL } kind = NONE;
    int reg = 0, count = 1, sel = 6;
    i64 n = 0;
    double x = 0;
    bool neg = 0, abs = 0, sext = 0;
};
struct Wave {
    u32 s[136], v[512][64];
    u64 pc;
    enum { RUN, BARRIER, DONE, TRAP, YIELD } state;
    u8* lds;
    u32 lds_size, scratch_size, id;
    std::vector<u8> scratch;
    u64 pair(int r) { return s[r] | (u64)s[r + 1] << 32; }
    void pair(int r, u64 x) {
        s[r] = x;
        s[r + 1] = x >> 32;
    }
    u64 exec() { return pair(EXEC); }
};
using Run = std::function<void(Wave&, Inst&)>;
struct Inst {
    string text, name;
    Operand o[6];
    int count = 0, size, dst_sel = 6;
    i64 offset = 0;
    bool glc = 0, clamp = 0, dpp = 0;
    double omod = 1;
    std::map<string, string> mods;
    Run run;
    i64 mod(const char* k, i64 d = 0) {
        auto it = mods.find(k);
        return it == mods.end() ? d : strtoll(it->second.c_str(), 0, 0);
    }
    int list(const char* k, int i, int d) {
        auto it = mods.find(k);
        return it == mods.end() || it->second.size() < 2u * i + 3 ? d : it->second[1 + 2 * i] - '0';
    }
};
#define LANES(l) for (u64 m_ = w.exec(), l; m_ && (l = std::countr_zero(m_), true); m_ &= m_ - 1)
[[noreturn]] static void die(Inst& i, const char* why) {
    fprintf(stderr, "hsaemu: EMULATOR GAP: %s: %s\n", why, i.text.c_str());
    _Exit(97);
}
template <class T>
constexpr bool real = std::is_floating_point_v<T> || std::is_same_v<T, f16>;
template <class T>
static T from(u64 b) {
    T t;
    memcpy(&t, &b, sizeof t);
    return t;
}
template <class T>
static u64 bits(T t) {
    u64 b = 0;
    memcpy(&b, &t, sizeof t);
    return b;
}
template <class T>
static inline T get(Wave& w, const Operand& o, int l = 0) {
    u64 b;
    if (o.kind == Operand::V)
        b = sizeof(T) == 8 ? w.v[o.reg][l] | (u64)w.v[o.reg + 1][l] << 32 : w.v[o.reg][l];
    else if (o.kind == Operand::S)
        b = w.pair(o.reg);
    else if (o.kind == Operand::REAL)
        b = sizeof(T) == 8 ? bits(o.x) : std::is_same_v<T, f16> ? bits((f16)o.x) : bits((float)o.x);
    else if (o.kind == Operand::LITERAL && std::is_same_v<T, double> && !(o.n >> 32))
        b = o.n << 32;
    else
        b = o.kind == Operand::LITERAL && std::is_same_v<T, i64> ? (i32)o.n : o.n;
    if (o.sel < 4) {
        b = b >> 8 * o.sel & 255;
        if (o.sext) b = (int8_t)b;
    } else if (o.sel < 6) {
        b = b >> 16 * (o.sel - 4) & 65535;
        if (o.sext) b = (i16)b;
    }
    constexpr u64 sign = 1ull << (8 * sizeof(T) - 1);
    if (o.abs) b &= ~sign;
    if (o.neg) b ^= sign;
    return from<T>(b);
}
template <class T>
static inline void set(Wave& w, Inst& i, int l, T t) {
    if constexpr (real<T>) {
        if (i.omod != 1) t *= (T)i.omod;
        if (i.clamp) t = t > 1 ? (T)1 : t > 0 ? t : (T)0;
    }
    u64 b = bits(t);
    u32& d = w.v[i.o[0].reg][l];
    if (i.dst_sel < 6) {
        int shift = i.dst_sel < 4 ? 8 * i.dst_sel : 16 * (i.dst_sel - 4);
        u32 mask = (i.dst_sel < 4 ? 255u : 65535u) << shift;
        b = b << shift & mask;
        if (i.mods["dst_unused"] == "UNUSED_PRESERVE") b |= d & ~mask;
    }
    d = b;
    if (sizeof(T) == 8) w.v[i.o[0].reg + 1][l] = b >> 32;
}
template <class T>
static void sset(Wave& w, const Operand& o, T t) {
    if (sizeof(T) == 8)
        w.pair(o.reg, t);
    else
        w.s[o.reg] = t;
}
static auto& table = *new std::map<string, Run>;
template <class R, class... A>
static void valu(const string& n, R (*f)(A...), bool accumulates = false) {
    table[n] = [f, accumulates](Wave& w, Inst& i) {
        if (accumulates) i.o[3] = i.o[0];
        [&]<size_t... k>(std::index_sequence<k...>) {
            LANES(l) set(w, i, l, f(get<A>(w, i.o[k + 1], l)...));
        }(std::index_sequence_for<A...>{});
    };
}
template <class R, class... A>
static void salu(const string& n, R (*f)(u32&, A...)) {
    table[n] = [f](Wave& w, Inst& i) {
        [&]<size_t... k>(std::index_sequence<k...>) {
            sset(w, i.o[0], f(w.s[SCC], get<A>(w, i.o[k + 1])...));
        }(std::index_sequence_for<A...>{});
    };
}
#define V1(n, R, A, e) valu(n, +[](A a) -> R { return e; });
#define V2(n, R, A, B, e) valu(n, +[](A a, B b) -> R { return e; });
#define V3(n, R, A, B, C, e) valu(n, +[](A a, B b, C c) -> R { return e; });
#define VV(n, T, e) V2(n, T, T, T, e)
#define VVV(n, T, e) V3(n, T, T, T, T, e)
#define S1(n, R, A, e) salu(n, +[](u32& scc, A a) -> R { return e; });
#define S2(n, R, A, B, e) salu(n, +[](u32& scc, A a, B b) -> R { return e; });
#define Z1(n, R, A, e)               \
    salu(                            \
        n, +[](u32& scc, A a) -> R { \
            R r = e;                 \
            scc = r != 0;            \
            return r;                \
        });
#define Z2(n, R, A, B, e)                 \
    salu(                                 \
        n, +[](u32& scc, A a, B b) -> R { \
            R r = e;                      \
            scc = r != 0;                 \
            return r;                     \
        });
#define OP(n, ...) table[n] = [=](Wave& w, Inst& i) { __VA_ARGS__; };
template <class I>
static I saturate(double x) {
    return x != x                               ? 0
           : x <= std::numeric_limits<I>::min() ? std::numeric_limits<I>::min()
           : x >= std::numeric_limits<I>::max() ? std::numeric_limits<I>::max()
                                                : (I)x;
}
template <class T>
static T reverse(T a) {
    T r = 0;
    for (unsigned k = 0; k < 8 * sizeof a; k++) r = r << 1 | (a >> k & 1);
    return r;
}
template <class T>
static T field(T a, u32 at, u32 n) {
    constexpr u32 N = 8 * sizeof a;
    if (!n) return 0;
    if (at + n >= N) return a >> at;
    return (T)((std::make_unsigned_t<T>)a << (N - at - n)) >> (N - n);
}
template <class T>
static T lesser(T a, T b) {
    return a != a ? b : b != b ? a : a == b ? from<T>(bits(a) | bits(b)) : a < b ? a : b;
}
template <class T>
static T greater(T a, T b) {
    return a != a ? b : b != b ? a : a == b ? from<T>(bits(a) & bits(b)) : a > b ? a : b;
}
template <class T>
static T median(T a, T b, T c) {
    return greater(lesser(a, b), lesser(greater(a, b), c));
}
static i32 s24(u32 a) { return (i32)(a << 8) >> 8; }
template <class T>
static void compares(const string& t) {
    auto add = [&](const string& c, bool (*f)(T, T)) {
        for (string x : {"", "x"})
            OP("v_cmp" + x + "_" + c + "_" + t, u64 r = 0;
               LANES(l) r |= (u64)f(get<T>(w, i.o[1], l), get<T>(w, i.o[2], l)) << l; w.pair(i.o[0].reg, r);
               if (!x.empty()) w.pair(EXEC, r))
        OP("s_cmp_" + c + "_" + t, w.s[SCC] = f(get<T>(w, i.o[0]), get<T>(w, i.o[1])))
        OP("s_cmpk_" + c + "_" + t, w.s[SCC] = f(get<T>(w, i.o[0]), t[0] == 'i' ? (T)(i16)i.o[1].n : (T)(u16)i.o[1].n))
    };
#define C(n, e) add(n, [](T a, T b) { return (bool)(e); });
    C("lt", a < b)
    C("eq", a == b) C("le", a <= b) C("gt", a > b) C("ge", a >= b) C("ne", a != b) C("lg", a < b || a > b)
        C("o", a == a && b == b) C("u", a != a || b != b) C("nge", !(a >= b)) C("nlg", !(a < b || a > b))
            C("ngt", !(a > b)) C("nle", !(a <= b)) C("neq", a != b) C("nlt", !(a < b))
}
template <class T>
static void floats(const string& t) {
    using W = std::conditional_t<sizeof(T) == 2, double, T>;
    compares<T>(t);
    VV("v_add_" + t, T, (W)a + (W)b)
    VV("v_sub_" + t, T, (W)a - (W)b) VV("v_subrev_" + t, T, (W)b - (W)a) VV("v_mul_" + t, T, (W)a * (W)b)
        VV("v_min_" + t, T, lesser(a, b)) VV("v_max_" + t, T, greater(a, b)) VVV("v_med3_" + t, T, median(a, b, c))
            VVV("v_min3_" + t, T, lesser(a, lesser(b, c))) VVV("v_max3_" + t, T, greater(a, greater(b, c))) auto fma =
                +[](T a, T b, T c) -> T { return std::fma((W)a, (W)b, (W)c); };
    auto mad = +[](T a, T b, T c) -> T {
        volatile T p = a * b;
        return p + c;
    };
    valu("v_fma_" + t, fma);
    valu("v_fmac_" + t, fma, true);
    valu("v_fmaak_" + t, fma);
    valu("v_fmamk_" + t, fma);
    valu("v_mad_" + t, mad);
    valu("v_mac_" + t, mad, true);
    valu("v_madak_" + t, mad);
    valu("v_madmk_" + t, mad);
    V1("v_rcp_" + t, T, T, 1 / (W)a)
    V1("v_rcp_iflag_" + t, T, T, 1 / (W)a) V1("v_sqrt_" + t, T, T, std::sqrt((W)a))
        V1("v_rsq_" + t, T, T, 1 / std::sqrt((double)a)) V1("v_trunc_" + t, T, T, std::trunc((W)a))
            V1("v_floor_" + t, T, T, std::floor((W)a)) V1("v_ceil_" + t, T, T, std::ceil((W)a))
                V1("v_rndne_" + t, T, T, std::nearbyint((W)a))
                    V1("v_fract_" + t, T, T, std::min<W>((W)a - std::floor((W)a), std::nextafter((W)1, (W)0)))
                        V1("v_exp_" + t, T, T, std::exp2((double)a)) V1("v_log_" + t, T, T, std::log2((double)a))
                            V1("v_sin_" + t, T, T, std::sin((double)a * 2 * M_PI))
                                V1("v_cos_" + t, T, T, std::cos((double)a * 2 * M_PI))
                                    V2("v_ldexp_" + t, T, T, i32, std::ldexp((W)a, sizeof(T) == 2 ? (i16)b : b))
                                        V1("v_frexp_mant_" + t, T, T, ({
                                               int e;
                                               std::frexp((W)a, &e);
                                           })) V1("v_frexp_exp_i32_" + t, i32, T, ({
                                                      int e = 0;
                                                      if (std::isfinite((W)a)) std::frexp((W)a, &e);
                                                      e;
                                                  }))
        // Division is scale, refine, fixup. The fixup sees both operands, so it alone can give the quotient.
        OP("v_div_scale_" + t, LANES(l) set(w, i, l, get<T>(w, i.o[2], l)); w.pair(i.o[1].reg, 0))
            valu("v_div_fmas_" + t, fma);
    VVV("v_div_fixup_" + t, T, (W)c / (W)b)
    OP(
        "v_cmp_class_" + t, u64 r = 0; LANES(l) {
            T a = get<T>(w, i.o[1], l);
            W x = a;
            bool n = std::signbit(x);
            bool tiny = sizeof(T) == 2 ? std::fabs(x) < 0x1p-14 : !std::isnormal(x);
            int c = x != x ? 1 : std::isinf(x) ? (n ? 2 : 9) : x == 0 ? (n ? 5 : 6) : tiny ? (n ? 4 : 7) : n ? 3 : 8;
            r |= (u64)(get<u32>(w, i.o[2], l) >> c & 1) << l;
        } w.pair(i.o[0].reg, r))
}
template <class T>
static void integers(const string& t) {
    compares<T>(t);
    VV("v_min_" + t, T, std::min(a, b))
    VV("v_max_" + t, T, std::max(a, b)) VVV("v_med3_" + t, T, median(a, b, c))
        VVV("v_min3_" + t, T, std::min({a, b, c}))
            VVV("v_max3_" + t, T, std::max({a, b, c})) auto clamped = [&](const string& n, int sa, int sb) {
                OP(
                    n + t, LANES(l) {
                        i64 r = sa * (i64)get<T>(w, i.o[1], l) + sb * (i64)get<T>(w, i.o[2], l);
                        set(w, i, l, i.clamp ? saturate<T>(r) : (T)r);
                    })
            };
    clamped("v_add_", 1, 1);
    clamped("v_sub_", 1, -1);
    clamped("v_subrev_", -1, 1);
    VV("v_mul_lo_" + t, T, (u32)a * (u32)b)
    VVV("v_mad_" + t, T, (u32)a * (u32)b + c) VVV("v_mad_legacy_" + t, T, (u32)a * (u32)b + c)
}
template <class T>
static void bitwise(const string& t) {
    constexpr u32 N = 8 * sizeof(T) - 1;
    using I = std::make_signed_t<T>;
    string b = "_b" + t;
#define LOGIC(n, e)                                                                                               \
    Z2("s_" n + b, T, T, T, e)                                                                                    \
    OP("s_" n "_saveexec" + b, u64 a = get<u64>(w, i.o[1]), b = w.exec(); w.pair(i.o[0].reg, b); w.pair(EXEC, e); \
       w.s[SCC] = w.exec() != 0)
    LOGIC("and", a & b)
    LOGIC("or", a | b) LOGIC("xor", a ^ b) LOGIC("andn2", a & ~b) LOGIC("orn2", a | ~b) LOGIC("nand", ~(a & b))
        LOGIC("nor", ~(a | b)) LOGIC("xnor", ~(a ^ b)) S1("s_mov" + b, T, T, a) Z1("s_not" + b, T, T, ~a)
            S1("s_brev" + b, T, T, reverse(a)) S2("s_cselect" + b, T, T, T, scc ? a : b) Z2(
                "s_lshl" + b, T, T, u32, a << (b & N)) Z2("s_lshr" + b, T, T, u32, a >> (b & N))
                Z2("s_ashr_i" + t, I, I, u32, a >> (b & N)) Z2("s_bfe_u" + t, T, T, u32, field(a, b & N, b >> 16 & 127))
                    Z2("s_bfe_i" + t, I, I, u32, field(a, b & N, b >> 16 & 127)) S2("s_bfm" + b, T, u32, u32,
                                                                                    (((T)1 << (a & N)) - 1) << (b & N))
                        Z1("s_bcnt1_i32" + b, u32, T, std::popcount(a)) S1(
                            "s_ff1_i32" + b, i32, T, a ? std::countr_zero(a) : -1) S1("s_flbit_i32" + b, i32, T,
                                                                                      a ? std::countl_zero(a) : -1)
                            OP("s_bitcmp0" + b, w.s[SCC] = !(get<T>(w, i.o[0]) >> (get<u32>(w, i.o[1]) & N) & 1))
                                OP("s_bitcmp1" + b, w.s[SCC] = get<T>(w, i.o[0]) >> (get<u32>(w, i.o[1]) & N) & 1)
                                    OP("s_bitset0" + b,
                                       sset<T>(w, i.o[0], get<T>(w, i.o[0]) & ~((T)1 << (get<u32>(w, i.o[1]) & N))))
                                        OP("s_bitset1" + b,
                                           sset<T>(w, i.o[0], get<T>(w, i.o[0]) | (T)1 << (get<u32>(w, i.o[1]) & N)))
                                            V2("v_lshlrev" + b, T, u32, T, b << (a & N))
                                                V2("v_lshrrev" + b, T, u32, T, b >> (a & N))
                                                    V2("v_ashrrev_i" + t, I, u32, I, b >> (a & N))
}

// ---- memory
static u8* in_lds(Wave& w, u32 a, u32 n) {
    static thread_local u8 nowhere[16];
    if ((u64)a + n <= w.lds_size) return w.lds + a;
    memset(nowhere, 0, 16);
    return nowhere;
}
static u8* in_scratch(Wave& w, Inst& i, int l, u32 a, u32 n) {
    if ((u64)a + n > w.scratch_size) {
        fprintf(stderr, "hsaemu: scratch overflow (%u of %u): %s\n", a, w.scratch_size, i.text.c_str());
        abort();
    }
    return &w.scratch[(size_t)l * w.scratch_size + a];
}
// `at` is the index of the address operand. `global` gets the address if it is in global memory.
static inline u8* locate(Wave& w, Inst& i, int at, int l, u32 n, u64* global = nullptr) {
    Operand& a = i.o[at];
    Operand& last = i.o[i.count - 1];
    char space = i.name[0];
    if (space == 'd') return in_lds(w, get<u32>(w, a, l) + i.offset, n);
    if (space == 'b') {
        if (i.o[2].reg) die(i, "a buffer that is not scratch");
        return in_scratch(w, i, l, get<u32>(w, i.o[1], l) + get<u32>(w, last) / 64 + i.offset, n);
    }
    u64 p =
        (space == 'g' && last.kind == Operand::S ? w.pair(last.reg) + get<u32>(w, a, l) : get<u64>(w, a, l)) + i.offset;
    if (space == 'f' && p >> 32 == SHARED_HI) return in_lds(w, p, n);
    if (space == 'f' && p >> 32 == PRIVATE_HI) return in_scratch(w, i, l, p, n);
    if (global) *global = p;
    return translate(p, n);
}
static void move(void* d, const void* s, u32 n) {
    if (n == 4)
        memcpy(d, s, 4);
    else if (n == 8)
        memcpy(d, s, 8);
    else
        memcpy(d, s, n);
}
static void to_registers(Wave& w, int r, int l, const u32* b, u32 n) {
    for (u32 k = 0; k < (n + 3) / 4; k++) w.v[r + k][l] = b[k];
}
static void from_registers(Wave& w, int r, int l, u32* b, u32 n) {
    for (u32 k = 0; k < (n + 3) / 4; k++) b[k] = w.v[r + k][l];
}
static void access(const string& load, const string& store, u32 n, bool sign = false) {
    for (string half : {"", "_d16", "_d16_hi"}) {
        int h = half.size();
        OP(
            load + half, LANES(l) {
                u32 b[4] = {};
                move(b, locate(w, i, 1, l, n), n);
                if (sign) b[0] = n == 1 ? (int8_t)b[0] : (i16)b[0];
                if (h) b[0] = h == 4 ? b[0] & 65535 : b[0] << 16; /* with SRAM ECC the other half is cleared */
                to_registers(w, i.o[0].reg, l, b, n);
            })
        if (!store.empty())
            OP(
                store + half, bool buffer = i.name[0] == 'b'; LANES(l) {
                    u32 b[4];
                    from_registers(w, i.o[!buffer].reg, l, b, n);
                    if (h) b[0] >>= 16;
                    move(locate(w, i, 0, l, n), b, n);
                })
    }
}
template <class T>
static void atomic(const string& global, const string& lds, bool pcie, T (*f)(T, T, T)) {
    using U = std::conditional_t<sizeof(T) == 8, u64, u32>;
    bool compare = global.starts_with("cmpswap");
    auto run = [=](Wave& w, Inst& i) {
        bool ds = i.name[0] == 'd';
        int at = ds ? i.name.find("_rtn") != string::npos : i.glc;
        LANES(l) {
            Operand second = i.o[at + 1];
            second.reg += sizeof(T) / 4;
            T a = get<T>(w, i.o[at + 1], l), b = !compare ? a : get<T>(w, ds ? i.o[at + 2] : second, l);
            if (compare && ds) std::swap(a, b);
            u64 address = 0;
            U* p = (U*)locate(w, i, at, l, sizeof(T), &address);
            U old = __atomic_load_n(p, __ATOMIC_SEQ_CST);
            if (!address || !atomic_is_lost(address, pcie))
                while (!__atomic_compare_exchange_n(p, &old, bits(f(from<T>(old), a, b)), false, __ATOMIC_SEQ_CST,
                                                    __ATOMIC_SEQ_CST));
            if (at) set(w, i, l, old);
        }
    };
    string x2 = sizeof(T) == 8 && !real<T> ? "_x2" : "", width = std::to_string(8 * sizeof(T));
    table["global_atomic_" + global + x2] = table["flat_atomic_" + global + x2] = run;
    table["ds_" + lds + width] =
        table["ds_" + lds.substr(0, lds.size() - 2) + "_rtn" + lds.substr(lds.size() - 2) + width] = run;
}
#define ATOMIC(T, g, d, pcie, e) atomic<T>(g, d, pcie, [](T m, T a, T b) -> T { return e; });
template <class U>
static void atomics() {
    using I = std::make_signed_t<U>;
    ATOMIC(U, "add", "add_u", true, m + a)
    ATOMIC(U, "swap", "wrxchg_b", true, a) ATOMIC(U, "cmpswap", "cmpst_b", true, m == b ? a : m)
        ATOMIC(U, "sub", "sub_u", false, m - a) ATOMIC(U, "and", "and_b", false, m & a)
            ATOMIC(U, "or", "or_b", false, m | a) ATOMIC(U, "xor", "xor_b", false, m ^ a)
                ATOMIC(U, "umin", "min_u", false, std::min(m, a)) ATOMIC(U, "umax", "max_u", false, std::max(m, a))
                    ATOMIC(I, "smin", "min_i", false, std::min(m, a)) ATOMIC(I, "smax", "max_i", false, std::max(m, a))
                        ATOMIC(U, "inc", "inc_u", false, m >= a ? 0 : m + 1)
                            ATOMIC(U, "dec", "dec_u", false, !m || m > a ? a : m - 1)
}
template <class T, class Whole>
static void packed(const string& n, int count, T (*f)(T, T, T)){OP(
    n,
    LANES(l) {
        u64 r = 0;
        for (int h = 0; h < 2; h++) {
            T x[3] = {};
            for (int k = 0; k < count; k++) {
                Operand& o = i.o[k + 1];
                int sel = h ? i.list("op_sel_hi", k, 1) : i.list("op_sel", k, 0);
                u64 b = o.kind <= Operand::V      ? get<Whole>(w, o, l)
                        : o.kind == Operand::REAL ? bits(get<T>(w, o))
                                                  : (u32)o.n;
                b >>= sel * 8 * sizeof(T);
                if (i.list(h ? "neg_hi" : "neg_lo", k, 0)) b ^= 1ull << (8 * sizeof(T) - 1);
                x[k] = from<T>(b);
            }
            r |= bits(f(x[0], x[1], x[2])) << h * 8 * sizeof(T);
        }
        set(w, i, l, (Whole)r);
    })}
#define PK(n, T, W, k, e) packed<T, W>(n, k, [](T a, T b, T c) -> T { return e; });

static void build_table() {
    floats<float>("f32");
    floats<double>("f64");
    floats<f16>("f16");
    bitwise<u32>("32");
    bitwise<u64>("64");
    integers<u32>("u32");
    integers<i32>("i32");
    integers<u16>("u16");
    integers<i16>("i16");
    compares<u64>("u64");
    compares<i64>("i64");
    // scalar
    S2("s_add_u32", u32, u32, u32, (scc = a + b < a, a + b))
    S2("s_sub_u32", u32, u32, u32, (scc = b > a, a - b)) S2(
        "s_addc_u32", u32, u32, u32, ({
            u64 r = (u64)a + b + scc;
            scc = r >> 32;
            r;
        })) S2("s_subb_u32", u32, u32, u32, ({
                   u64 r = (u64)a - b - scc;
                   scc = r >> 63;
                   r;
               })) S2("s_add_i32", i32, i32, i32, ({
                          i32 r;
                          scc = __builtin_add_overflow(a, b, &r);
                          r;
                      })) S2("s_sub_i32", i32, i32, i32, ({
                                 i32 r;
                                 scc = __builtin_sub_overflow(a, b, &r);
                                 r;
                             })) S2("s_min_u32", u32, u32, u32, (scc = a < b) ? a : b)
        S2("s_max_u32", u32, u32, u32, (scc = a > b) ? a : b) S2("s_min_i32", i32, i32, i32, (scc = a < b) ? a : b)
            S2("s_max_i32", i32, i32, i32, (scc = a > b) ? a : b) S2("s_mul_i32", u32, u32, u32, a * b) S2(
                "s_mul_hi_u32", u32, u32, u32, (u64)a * b >> 32) S2("s_mul_hi_i32", i32, i32, i32, (i64)a * b >> 32)
                Z1("s_abs_i32", u32, i32, a < 0 ? -(u32)a : a) S1("s_movk_i32", i32, i16, a) S1(
                    "s_sext_i32_i16", i32, i16, a) S1("s_sext_i32_i8", i32, int8_t, a)
                    S1("s_flbit_i32", i32, i32, a == 0 || a == -1 ? -1 : std::countl_zero((u32)(a < 0 ? ~a : a))) S2(
                        "s_pack_ll_b32_b16", u32, u32, u32, (a & 65535) | b << 16) S2("s_pack_lh_b32_b16", u32, u32,
                                                                                      u32, (a & 65535) | (b & ~65535))
                        S2("s_pack_hh_b32_b16", u32, u32, u32, a >> 16 | (b & ~65535)) OP(
                            "s_addk_i32", i32 r; w.s[SCC] =
                                                     __builtin_add_overflow(get<i32>(w, i.o[0]), (i16)i.o[1].n, &r);
                            w.s[i.o[0].reg] = r) OP("s_mulk_i32", w.s[i.o[0].reg] *= (i16)i.o[1].n)
                            OP("s_getpc_b64", w.pair(i.o[0].reg, w.pc)) OP("s_setpc_b64", w.pc = w.pair(i.o[0].reg))
                                OP("s_swappc_b64", u64 to = w.pair(i.o[1].reg); w.pair(i.o[0].reg, w.pc); w.pc = to)
#define BRANCH(name, c) OP(name, if (c) w.pc += 4 * (i16)i.o[0].n)
                                    BRANCH("s_branch", true) BRANCH("s_cbranch_scc0", !w.s[SCC]) BRANCH(
                                        "s_cbranch_scc1", w.s[SCC]) BRANCH("s_cbranch_vccz", !w.pair(VCC))
                                        BRANCH("s_cbranch_vccnz", w.pair(VCC)) BRANCH("s_cbranch_execz", !w.exec())
                                            BRANCH("s_cbranch_execnz",
                                                   w.exec()) for (auto n :
                                                                  {"s_nop", "s_waitcnt", "s_sendmsg", "s_setprio",
                                                                   "s_setreg_imm32_b32", "s_setreg_b32", "s_dcache_wb",
                                                                   "s_dcache_inv", "buffer_wbl2", "buffer_invl2",
                                                                   "buffer_wbinvl1", "buffer_wbinvl1_vol", "v_nop"})
                                                OP(n) OP("s_endpgm", w.state = Wave::DONE)
                                                    OP("s_barrier", w.state = Wave::BARRIER)
                                                        OP("s_trap", w.state = Wave::TRAP) OP(
                                                            "s_sleep", w.state = Wave::YIELD;
                                                            sched_yield()) OP("s_getreg_b32", w.s[i.o[0].reg] = 0)
                                                            OP("s_memtime", w.pair(i.o[0].reg, now_ns() * 1.7)) OP(
                                                                "s_memrealtime",
                                                                w.pair(i.o[0].reg, now_ns() / 40)) for (string x :
                                                                                                        {"", "x2", "x4",
                                                                                                         "x8", "x16"})
                                                                OP("s_load_dword" + x,
                                                                   u64 a = (w.pair(i.o[1].reg) +
                                                                            (i.o[2].kind == Operand::S ? w.s[i.o[2].reg]
                                                                                                       : i.o[2].n) +
                                                                            i.offset) &
                                                                           -4;
                                                                   for (int k = 0; k < i.o[0].count; k++)
                                                                       w.s[i.o[0].reg + k] =
                                                                       *(volatile u32*)translate(a + 4 * k, 4))
        // vector
        for (auto n : {"v_mov_b32", "v_accvgpr_read_b32", "v_accvgpr_write_b32", "v_accvgpr_mov_b32"}) V1(
            n, u32, u32, a) V1("v_not_b32", u32, u32,
                               ~a) V1("v_bfrev_b32", u32, u32, reverse(a)) V1("v_ffbh_u32", i32, u32,
                                                                              a ? std::countl_zero(a) : -1)
            V1("v_ffbl_b32", i32, u32, a ? std::countr_zero(a) : -1) V1(
                "v_ffbh_i32", i32,
                i32,
                a == 0 ||
                        a == -1
                    ? -1
                    : std::countl_zero((
                          u32)(a < 0 ? ~a
                                     : a))) VV("v_bcnt_u32_b32", u32, std::popcount(a) + b) VV("v_and_b32", u32, a & b)
                VV("v_or_b32", u32, a | b) VV("v_xor_b32", u32, a ^ b) VV("v_xnor_b32", u32, ~(a ^ b)) VV(
                    "v_bfm_b32",
                    u32,
                    ((1u << (a & 31)) - 1)
                        << (b &
                            31)) VV("v_lshlrev_b16", u16, b << (a & 15)) VV("v_lshrrev_b16", u16, b >> (a & 15))
                    VV("v_ashrrev_i16", i16,
                       b >> (a &
                             15)) VV("v_mul_hi_u32", u32, (u64)a * b >> 32) VV("v_mul_hi_i32", i32, (i64)a * b >> 32)
                        VV("v_mul_u32_u24", u32, (a & 0xffffff) * (b & 0xffffff)) VV(
                            "v_mul_i32_i24", u32,
                            (i64)s24(a) *
                                s24(b)) VV("v_mul_hi_u32_u24", u32, (u64)(a & 0xffffff) * (b & 0xffffff) >> 32)
                            VV("v_mul_hi_i32_i24", u32, (i64)s24(a) * s24(b) >> 32) VVV(
                                "v_mad_u32_u24", u32,
                                (a & 0xffffff) * (b & 0xffffff) + c) VVV("v_mad_i32_i24", u32, (i64)s24(a) * s24(b) + c)
                                VVV("v_add3_u32", u32, a + b + c) VVV("v_or3_b32", u32, a | b | c) VVV(
                                    "v_and_or_b32",
                                    u32,
                                    (a & b) |
                                        c) VVV("v_lshl_add_u32", u32,
                                               (a << (b & 31)) + c) VVV("v_add_lshl_u32", u32, (a + b) << (c & 31))
                                    VVV("v_lshl_or_b32", u32, a << (b & 31) | c) VVV("v_xad_u32", u32, (a ^ b) + c) VVV(
                                        "v_sad_u32", u32,
                                        (a > b ? a - b : b - a) +
                                            c) VVV("v_bfe_u32", u32,
                                                   field(a, b & 31,
                                                         c & 31)) VVV("v_bfe_i32", i32, field(a, b & 31, c & 31))
                                        VVV("v_bfi_b32", u32, (a & b) | (~a & c)) VVV(
                                            "v_alignbit_b32", u32,
                                            ((u64)a << 32 | b) >>
                                                (c & 31)) VVV("v_alignbyte_b32", u32, ((u64)a << 32 | b) >> 8 * (c & 3))
                                            V2("v_pack_b32_f16", u32, f16, f16, bits(a) | bits(b) << 16) VVV(
                                                "v_perm_b32", u32, ({
                                                    u64 x = (u64)a << 32 | b;
                                                    u32 r = 0;
                                                    for (int k = 0; k < 4; k++) {
                                                        u32 s = c >> 8 * k & 255;
                                                        r |= (s < 8     ? x >> 8 * s & 255
                                                              : s < 12  ? (x >> (16 * (s - 8) + 15) & 1) * 255
                                                              : s == 12 ? 0
                                                                        : 255)
                                                             << 8 * k;
                                                    }
                                                    r;
                                                })) V1("v_cvt_f32_u32", float, u32, a)
                                                V1("v_cvt_f32_i32", float, i32, a) V1(
                                                    "v_cvt_f64_u32",
                                                    double,
                                                    u32,
                                                    a) V1("v_cvt_f64_i32", double, i32,
                                                          a) V1("v_cvt_f32_f64", float, double, a)
                                                    V1("v_cvt_f64_f32", double, float,
                                                       a) V1("v_cvt_u32_f32", u32, float,
                                                             saturate<u32>(
                                                                 a)) V1("v_cvt_i32_f32", i32, float, saturate<i32>(a))
                                                        V1("v_cvt_u32_f64", u32, double, saturate<u32>(a)) V1(
                                                            "v_cvt_i32_f64", i32,
                                                            double,
                                                            saturate<i32>(a)) V1("v_cvt_f16_f32", f16, float, a)
                                                            V1("v_cvt_f32_f16", float, f16,
                                                               a) V1("v_cvt_f16_u16", f16, u16,
                                                                     a) V1("v_cvt_f16_i16", f16, i16, a)
                                                                V1("v_cvt_u16_f16", u16, f16, saturate<u16>(a)) V1(
                                                                    "v_cvt_i16_f16", i16,
                                                                    f16,
                                                                    saturate<i16>(
                                                                        a)) V1("v_cvt_f32_ubyte0", float, u32, a & 255)
                                                                    V1("v_cvt_f32_ubyte1", float, u32, a >> 8 & 255) V1(
                                                                        "v_cvt_f32_ubyte2",
                                                                        float,
                                                                        u32,
                                                                        a >> 16 & 255)
                                                                        V1("v_cvt_f32_ubyte3", float, u32, a >> 24) OP(
                                                                            "v_cndmask_b32",
                                                                            u64 m = get<u64>(w, i.o[3]);
                                                                            LANES(l)
                                                                                set(w, i, l,
                                                                                    get<u32>(w, i.o[1 + (m >> l & 1)],
                                                                                             l))) auto carry =
                                                                            [](const string& n, int sa, int sb,
                                                                               int sc) {
                                                                                OP(
                                                                                    n,
                                                                                    u64 in =
                                                                                        sc ? get<u64>(w, i.o[4]) : 0,
                                                                                    out = 0;
                                                                                    LANES(l) {
                                                                                        i64 r = sa * (i64)get<u32>(
                                                                                                         w, i.o[2], l) +
                                                                                                sb * (i64)get<u32>(
                                                                                                         w, i.o[3], l) +
                                                                                                sc * (i64)(in >> l & 1);
                                                                                        out |= (u64)(r >> 32 != 0) << l;
                                                                                        set(w, i, l,
                                                                                            i.clamp ? saturate<u32>(r)
                                                                                                    : (u32)r);
                                                                                    } w.pair(i.o[1].reg, out))
                                                                            };
    carry("v_add_co_u32", 1, 1, 0);
    carry("v_sub_co_u32", 1, -1, 0);
    carry("v_subrev_co_u32", -1, 1, 0);
    carry("v_addc_co_u32", 1, 1, 1);
    carry("v_subb_co_u32", 1, -1, -1);
    carry("v_subbrev_co_u32", -1, 1, -1);
    OP(
        "v_mad_u64_u32", u64 out = 0; LANES(l) {
            u64 c = get<u64>(w, i.o[4], l), r = (u64)get<u32>(w, i.o[2], l) * get<u32>(w, i.o[3], l) + c;
            out |= (u64)(r < c) << l;
            set(w, i, l, r);
        } w.pair(i.o[1].reg, out))
    OP("v_mad_i64_i32",
       LANES(l) set(w, i, l, (u64)((i64)get<i32>(w, i.o[2], l) * get<i32>(w, i.o[3], l)) + get<i64>(w, i.o[4], l));
       w.pair(i.o[1].reg, 0))
    OP("v_mbcnt_lo_u32_b32",
       LANES(l)
           set<u32>(w, i, l, std::popcount(get<u32>(w, i.o[1], l) & (u32)((1ull << l) - 1)) + get<u32>(w, i.o[2], l)))
    OP("v_mbcnt_hi_u32_b32",
       LANES(l) set<u32>(
           w, i, l, std::popcount(get<u32>(w, i.o[1], l) & (u32)(((1ull << l) - 1) >> 32)) + get<u32>(w, i.o[2], l)))
    OP("v_readfirstlane_b32", w.s[i.o[0].reg] = get<u32>(w, i.o[1], std::countr_zero(w.exec()) & 63)) OP("v_readlane_b32", w.s[i.o[0].reg] = get<u32>(w, i.o[1], get<u32>(w, i.o[2]) & 63))
  OP("v_writelane_b32", w.v[i.o[0].reg][get<u32>(w, i.o[2]) & 63] = get<u32>(w, i.o[1])) OP("v_swap_b32", LANES(l) std::swap(w.v[i.o[0].reg][l], w.v[i.o[1].reg][l]))
  PK("v_pk_add_f32", float, u64, 2, a + b) PK("v_pk_mul_f32", float, u64, 2, a * b) PK("v_pk_fma_f32", float, u64, 3, std::fma(a, b, c))
  PK("v_pk_add_f16", f16, u32, 2, a + b) PK("v_pk_mul_f16", f16, u32, 2, a * b) PK("v_pk_fma_f16", f16, u32, 3, std::fma((double)a, (double)b, (double)c)) PK("v_pk_min_f16", f16, u32, 2, lesser(a, b)) PK("v_pk_max_f16", f16, u32, 2, greater(a, b))
  PK("v_pk_add_u16", u16, u32, 2, a + b) PK("v_pk_sub_i16", u16, u32, 2, a - b) PK("v_pk_sub_u16", u16, u32, 2, a - b) PK("v_pk_mul_lo_u16", u16, u32, 2, (u32)a * b) PK("v_pk_lshlrev_b16", u16, u32, 2, b << (a & 15)) PK("v_pk_lshrrev_b16", u16, u32, 2, b >> (a & 15))
  OP("v_pk_mov_b32", LANES(l) { u64 r = 0; for (int k = 0; k < 2; k++) r |= (u64)(u32)((i.o[k + 1].kind <= Operand::V ? get<u64>(w, i.o[k + 1], l) : get<u32>(w, i.o[k + 1])) >> 32 * i.list("op_sel", k, 0)) << 32 * k; set(w, i, l, r); })
  for (string n : {"_f32", "lo_f16", "hi_f16"}) OP("v_fma_mix" + n, LANES(l) { float x[3];
    for (int k = 0; k < 3; k++) { Operand o = i.o[k + 1]; if (i.list("op_sel_hi", k, 0)) { o.sel = 4 + i.list("op_sel", k, 0); x[k] = get<f16>(w, o, l); } else x[k] = get<float>(w, o, l); }
    float r = std::fma(x[0], x[1], x[2]); u32& d = w.v[i.o[0].reg][l];
    if (n[0] == '_') set(w, i, l, r); else d = n[0] == 'l' ? (d & ~65535) | bits((f16)r) : (d & 65535) | bits((f16)r) << 16; })
  V2("v_trig_preop_f64", double, double, u32, ({ static const char* two_over_pi = "a2f9836e4e441529fc2757d1f534ddc0db6295993c439041fe5163abdebbc561b7246e3a424dd2e006492eea09d1921cfe1deb1cb129a73ee88235f52ebb4484e99c7026b45f7e413991d639835339f49c845f8bbdf9283b1ff897ffde05980fef2f118b5a0a6d1f6d367ecf27cb09b74f463f669e5fea2d7527bac7ebe5f17b3d0739f78a5292ea6bfb5fb11f8d5d0856033046fc7b";
    int e = bits(a) >> 52 & 2047, shift = (b & 31) * 53 + std::max(e - 1077, 0); u64 r = 0;
    for (int k = shift; k < shift + 53; k++) { int c = k < 1200 ? two_over_pi[k / 4] : '0'; r = r << 1 | ((c > '9' ? c - 87 : c - '0') >> (3 - k % 4) & 1); }
    std::ldexp((double)r, -53 - shift + (e >= 1968 ? 128 : 0)); }))
  // memory
  for (string s : {"global", "flat", "buffer"}) {
        string L = s + "_load_", T = s + "_store_";
        access(L + "ubyte", T + "byte", 1);
        access(L + "sbyte", "", 1, true);
        access(L + "ushort", T + "short", 2);
        access(L + "short", "", 2);
        access(L + "sshort", "", 2, true);
        access(L + "dword", T + "dword", 4);
        for (int k = 2; k < 5; k++) access(L + "dwordx" + std::to_string(k), T + "dwordx" + std::to_string(k), 4 * k);
    }
    access("ds_read_u8", "ds_write_b8", 1);
    access("ds_read_i8", "", 1, true);
    access("ds_read_u16", "ds_write_b16", 2);
    access("ds_read_i16", "", 2, true);
    for (int k = 1; k < 5; k++)
        access("ds_read_b" + std::to_string(32 * k), "ds_write_b" + std::to_string(32 * k), 4 * k);
    for (u32 n : {4, 8})
        for (u32 stride : {n, 64 * n}) {
            string x = (stride > n ? "2st64_b" : "2_b") + std::to_string(8 * n);
            OP(
                "ds_read" + x, u32 o[2] = {(u32)i.mod("offset0"), (u32)i.mod("offset1")}; LANES(l) {
                    u32 a = get<u32>(w, i.o[1], l);
                    for (int k = 0; k < 2; k++)
                        to_registers(w, i.o[0].reg + k * n / 4, l, (u32*)in_lds(w, a + o[k] * stride, n), n);
                })
            OP("ds_write" + x, u32 o[2] = {(u32)i.mod("offset0"), (u32)i.mod("offset1")};
               LANES(l) for (int k = 0; k < 2; k++)
                   from_registers(w, i.o[1 + k].reg, l, (u32*)in_lds(w, get<u32>(w, i.o[0], l) + o[k] * stride, n), n))
        }
    OP(
        "ds_bpermute_b32", u32 r[64]; LANES(l) {
            int s = (get<u32>(w, i.o[1], l) + i.offset) / 4 & 63;
            r[l] = w.exec() >> s & 1 ? w.v[i.o[2].reg][s] : 0;
        } LANES(l) w.v[i.o[0].reg][l] = r[l])
    OP("ds_permute_b32", u32 r[64] = {}; LANES(l) r[(get<u32>(w, i.o[1], l) + i.offset) / 4 & 63] = w.v[i.o[2].reg][l];
       LANES(l) w.v[i.o[0].reg][l] = r[l])
    OP(
        "ds_swizzle_b32", u32 r[64], o = i.offset; LANES(l) {
            int s = o >> 15 ? (l & ~3) | (o >> 2 * (l & 3) & 3) : (l & 32) | ((((l & o) | o >> 5) ^ o >> 10) & 31);
            r[l] = w.exec() >> s & 1 ? w.v[i.o[1].reg][s] : 0;
        } LANES(l) w.v[i.o[0].reg][l] = r[l])
    atomics<u32>();
    atomics<u64>();
    ATOMIC(float, "add_f32", "add_f", false, m + a)
    ATOMIC(double, "add_f64", "add_f", false, m + a) ATOMIC(double, "min_f64", "min_f", false, lesser(m, a))
        ATOMIC(double, "max_f64", "max_f", false, greater(m, a)) ATOMIC(float, "min_f32", "min_f", false, lesser(m, a))
            ATOMIC(float, "max_f32", "max_f", false, greater(m, a))
}

// ---- decoding
static Operand operand(string t, Inst& i) {
    Operand o;
    auto peel = [&](const char* p) {
        if (!t.starts_with(p)) return false;
        t = t.substr(strlen(p), t.size() - strlen(p) - 1);
        return true;
    };
    if (t[0] == '-' && !isdigit(t[1])) o.neg = true, t.erase(0, 1);
    o.neg |= peel("neg(");
    o.abs = peel("|");
    o.sext = peel("sext(");
    static const std::map<string, int> named = {{"vcc", VCC},
                                                {"vcc_lo", VCC},
                                                {"vcc_hi", VCC + 1},
                                                {"exec", EXEC},
                                                {"exec_lo", EXEC},
                                                {"exec_hi", EXEC + 1},
                                                {"m0", M0},
                                                {"src_scc", SCC},
                                                {"flat_scratch", 102},
                                                {"flat_scratch_lo", 102},
                                                {"flat_scratch_hi", 103},
                                                {"src_shared_base", SHARED},
                                                {"src_private_base", PRIVATE}};
    if (auto it = named.find(t); it != named.end())
        o.kind = Operand::S, o.reg = it->second;
    else if (t == "off")
        o.kind = Operand::INT;
    else if (strchr("sva", t[0]) && (isdigit(t[1]) || t[1] == '[')) {
        int last;
        o.kind = t[0] == 's' ? Operand::S : Operand::V;
        if (sscanf(t.c_str() + 1, "[%d:%d]", &o.reg, &last) == 2)
            o.count = last - o.reg + 1;
        else
            o.reg = atoi(t.c_str() + 1);
        if (t[0] == 'a') o.reg += 256;
    } else if (t.find("0x") != string::npos)
        o.kind = Operand::LITERAL, o.n = t[0] == '-' ? strtoll(t.c_str(), 0, 0) : strtoull(t.c_str(), 0, 0);
    else if (t.find('.') != string::npos)
        o.kind = Operand::REAL, o.x = t.starts_with("0.159") ? 0.15915494309189532 : atof(t.c_str());
    else if (isdigit(t.back()) && (isdigit(t[0]) || t[0] == '-'))
        o.kind = Operand::INT, o.n = atoll(t.c_str());
    else if (t.back() != ')')
        die(i, "operand");
    return o;
}
static Run with_dpp(Run inner) {  // moves source 0 between lanes, into a spare register
    return [inner](Wave& w, Inst& i) {
        int at = i.name.find("_co_") != string::npos ? 2 : 1;
        u64 exec = w.exec(), enabled = 0;
        auto has = [&](const char* k) { return i.mods.count(k); };
        LANES(l) {
            int row = l & ~15, x = l & 15, s;
            if (has("quad_perm"))
                s = (l & ~3) + i.list("quad_perm", l & 3, 0);
            else if (has("row_shl"))
                s = x + i.mod("row_shl") < 16 ? l + i.mod("row_shl") : -1;
            else if (has("row_shr"))
                s = x >= i.mod("row_shr") ? l - i.mod("row_shr") : -1;
            else if (has("row_ror"))
                s = row + ((x - i.mod("row_ror")) & 15);
            else if (has("wave_shl"))
                s = l < 63 ? l + 1 : -1;
            else if (has("wave_shr"))
                s = (int)l - 1;
            else if (has("wave_rol"))
                s = (l + 1) & 63;
            else if (has("wave_ror"))
                s = (l - 1) & 63;
            else if (has("row_mirror"))
                s = l ^ 15;
            else if (has("row_half_mirror"))
                s = l ^ 7;
            else if (has("row_bcast"))
                s = i.mod("row_bcast") == 15 ? row - 1 : l >= 32 ? 31 : -1;
            else
                die(i, "DPP");
            bool valid = s >= 0 && exec >> s & 1;
            w.v[511][l] = valid ? w.v[i.o[at].reg][s] : 0;
            if ((valid || has("bound_ctrl")) && i.mod("row_mask", 15) >> l / 16 & i.mod("bank_mask", 15) >> x / 4 & 1)
                enabled |= 1ull << l;
        }
        Inst moved = i;
        moved.o[at].reg = 511;
        w.pair(EXEC, enabled);
        inner(w, moved);
        w.pair(EXEC, exec);
    };
}
static Inst* decode(Code& code, u64 pc) {
    static auto& lock = *new std::mutex;
    std::lock_guard guard(lock);
    static amd_comgr_disassembly_info_t info = [] {
        amd_comgr_disassembly_info_t d;
        build_table();
        COMGR(amd_comgr_create_disassembly_info)(
            "amdgcn-amd-amdhsa--gfx90a",
            [](u64 from, char* to, u64 n, void*) {
                memcpy(to, (void*)from, n);
                return n;
            },
            [](const char* t, void* i) { ((Inst*)i)->text = t; }, [](u64, void*) {}, &d);
        return d;
    }();
    auto& slot = code.decoded[(pc - code.base) / 4];
    if (slot) return slot.get();
    auto made = std::make_shared<Inst>();
    Inst& i = *made;
    u64 size = 0;
    if (COMGR(amd_comgr_disassemble_instruction)(info, pc, &i, &size)) die(i, "undecodable");
    i.size = size;
    std::vector<string> words(1);
    std::vector<bool> after_comma(1);
    int depth = 0;
    bool comma = false;
    for (char c : i.text) {
        depth += (c == '[' || c == '(') - (c == ']' || c == ')');
        if (!depth && (isspace(c) || c == ',')) {
            comma |= c == ',';
            if (!words.back().empty()) words.emplace_back(), after_comma.push_back(false);
            after_comma.back() = comma;
        } else
            words.back() += c, comma = false;
    }
    if (words.back().empty()) words.pop_back();
    i.name = words[0];
    for (string s : {"_e32", "_e64", "_sdwa", "_dpp"})
        if (i.name.ends_with(s)) i.name.resize(i.name.size() - s.size()), i.dpp = s == "_dpp";
    for (size_t k = 1; k < words.size(); k++)
        if (k == 1 || after_comma[k])
            i.o[i.count++] = operand(words[k], i);
        else {
            size_t c = words[k].find(':');
            i.mods[words[k].substr(0, c)] = c == string::npos ? "" : words[k].substr(c + 1);
        }
    i.offset = i.name == "ds_swizzle_b32" ? *(u16*)pc : i.mod("offset");
    i.glc = i.mods.count("glc");
    i.clamp = i.mods.count("clamp");
    i.omod = (double)i.mod("mul", 1) / i.mod("div", 1);
    auto sel = [&](const char* k) {
        auto it = i.mods.find(k);
        return it == i.mods.end() || it->second == "DWORD" ? 6
                                                           : (it->second[0] == 'W' ? 4 : 0) + it->second.back() - '0';
    };
    int first = i.name.find("_co_") != string::npos ? 2 : 1;
    i.dst_sel = sel("dst_sel");
    i.o[first].sel = sel("src0_sel");
    i.o[first + 1].sel = sel("src1_sel");
    if (i.mods.count("op_sel") && !i.name.starts_with("v_pk_") && !i.name.starts_with("v_fma_mix")) {
        for (int k = 1; k < i.count; k++)
            if (i.list("op_sel", k - 1, 0)) i.o[k].sel = 5;
        if (i.list("op_sel", i.count - 1, 0)) i.dst_sel = 5, i.mods["dst_unused"] = "UNUSED_PRESERVE";
    }
    auto it = table.find(i.name);
    if (it == table.end()) die(i, "opcode");
    if (auto path = getenv("HSAEMU_OPCODES")) {
        static auto& seen = *new std::map<string, bool>;
        if (!std::exchange(seen[i.name], true))
            if (FILE* f = fopen(path, "a")) fprintf(f, "%s\n", i.name.c_str()), fclose(f);
    }
    i.run = i.dpp ? with_dpp(it->second) : it->second;
    slot = made;
    return &i;
}

bool run_dispatch(const hsa_kernel_dispatch_packet_t* p, void* queue, u64 id) {
    const u8* kd = translate(p->kernel_object, 64);
    Code& code = *code_at(p->kernel_object);
    u32 rsrc2 = *(u32*)(kd + 52), properties = *(u16*)(kd + 56);
    u32 block[3] = {p->workgroup_size_x, p->workgroup_size_y, p->workgroup_size_z},
        grid[3] = {p->grid_size_x, p->grid_size_y, p->grid_size_z}, groups[3];
    for (int d = 0; d < 3; d++) {
        if (d >= (p->setup & 3)) block[d] = grid[d] = 1;
        groups[d] = (grid[d] + (u64)block[d] - 1) / block[d];
    }
    if (p->group_segment_size > 65536 || block[0] * block[1] * block[2] > 1024) return false;
    static thread_local std::vector<Wave> waves(16);
    std::vector<u8> lds((p->group_segment_size + 511) / 512 * 512, 0xcd);
    static const bool trace = getenv("HSAEMU_STEP");
    for (u32 z = 0; z < groups[2]; z++)
        for (u32 y = 0; y < groups[1]; y++)
            for (u32 x = 0; x < groups[0]; x++) {
                u32 group[3] = {x, y, z}, n[3];
                for (int d = 0; d < 3; d++) n[d] = std::min(block[d], grid[d] - group[d] * block[d]);
                u32 threads = n[0] * n[1] * n[2], count = (threads + 63) / 64;
                for (u32 k = 0; k < count; k++) {
                    Wave& w = waves[k];
                    int r = 0;
                    memset(w.s, 0, sizeof w.s);
                    w.pc = p->kernel_object + *(i64*)(kd + 16);
                    w.state = Wave::RUN;
                    w.lds = lds.data();
                    w.lds_size = lds.size();
                    w.scratch_size = (p->private_segment_size + 15) & -16;
                    w.scratch.resize(64 * (size_t)w.scratch_size);
                    if (properties & 1) r += 4;
                    u64 pairs[] = {(u64)p, (u64)queue, (u64)p->kernarg_address, id, 0};
                    for (int b = 0; b < 5; b++)
                        if (properties >> (b + 1) & 1) w.pair(r, pairs[b]), r += 2;
                    if (properties & 64) w.s[r] = p->private_segment_size;
                    r = rsrc2 >> 1 & 31;
                    for (int d = 0; d < 3; d++)
                        if (rsrc2 >> (7 + d) & 1) w.s[r++] = group[d];
                    w.s[SHARED + 1] = SHARED_HI;
                    w.s[PRIVATE + 1] = PRIVATE_HI;
                    u32 lanes = std::min(64u, threads - 64 * k);
                    w.pair(EXEC, ~0ull >> (64 - lanes));
                    u32 ids = rsrc2 >> 11 & 3;
                    for (u32 l = 0; l < lanes; l++) {
                        u32 t = 64 * k + l;
                        w.v[0][l] =
                            t % n[0] | (ids > 0 ? t / n[0] % n[1] << 10 : 0) | (ids > 1 ? t / n[0] / n[1] << 20 : 0);
                    }
                }
                for (u32 live = count; live;) {
                    u32 waiting = 0;
                    live = 0;
                    for (u32 k = 0; k < count; k++) {
                        Wave& w = waves[k];
                        for (int steps = 0; steps < 200 && w.state == Wave::RUN; steps++) {
                            Inst* i = code.decoded.at((w.pc - code.base) / 4).get() ?: decode(code, w.pc);
                            if (trace)
                                fprintf(stderr, "%d %5lx %016lx %s\n", k, w.pc - code.base, w.exec(), i->text.c_str());
                            w.pc += i->size;
                            i->run(w, *i);
                        }
                        if (w.state == Wave::TRAP) return false;
                        if (w.state == Wave::YIELD) w.state = Wave::RUN;
                        live += w.state != Wave::DONE;
                        waiting += w.state == Wave::BARRIER;
                    }
                    if (waiting == live)
                        for (u32 k = 0; k < count; k++)
                            if (waves[k].state == Wave::BARRIER) waves[k].state = Wave::RUN;
                }
            }
    return true;
}
