#include <hip/hip_runtime.h>
#include <hip/hip_fp16.h>
#include <hip/hip_bf16.h>
#include <stdint.h>

typedef float real;
using Row = real[4];
enum Colour { red, green };
enum class Small : signed char { minus = -1 };

struct Node { int value; Node* next; };
struct Span { const float* data; size_t size; };
struct Padded { char tag; double value; short tail[3]; };
struct Table { bool ready; Span rows[2]; Padded inner; Colour colour; float grid[2][3]; };
struct __attribute__((packed)) Packed { char tag; int value; };
struct alignas(64) Wide { float4 vector; half weight; };
struct Empty {};
struct Base { double first; char second; __device__ Base() {} };
struct Other { int* link; };
struct Derived : Empty, Base, Other { char last; };
struct Tail : Base { char reused; };
struct Flags { unsigned low : 3, high : 5; };
struct FlagsAndPointer { unsigned low : 3; int* data; };
union Either { int number; float* data; };
struct Tagged { int tag; union { int number; float* data; }; struct { short x, y; }; };
class Private { float* data; public: int size; };
struct Virtual { __device__ virtual int get() { return 0; } };
struct Incomplete;
typedef struct { int a; float b; } Plain;

namespace ns {
template <class T> struct Pair { T first, second; };
template <class T> struct Triple : Pair<T> { T third; };
template <class T> struct Wrapper : T { int extra; };
template <class T> __global__ void scale(T* data, T factor) { data[0] *= factor; }
template <> __global__ void scale<char>(char* data, char other_name) { data[0] = other_name; }
template <int N, class... Ts> __global__ void pack(Ts... values) {}
namespace inner { __global__ void nested(int* out) {} }
inline namespace v2 { __global__ void versioned(int* out) {} }
__device__ float table[2][3];
}  // namespace ns

namespace { __global__ void hidden(int* out) {} }
extern "C" { __global__ void plain_c(int* out) {} }
static __global__ void internal(int* out) {}
__global__ void __launch_bounds__(128) bounded(int* out) {}
#define MAKE(T) __global__ void fill_##T(T* out, T value) {}
MAKE(float)
MAKE(short)
__global__ void later(int* first_name);
__global__ void later(int* out) {}
// __global__ void commented_out(int* out) {}
#if 0
__global__ void switched_off(int* out) {}
#endif

__global__ void scalars(bool a, signed char b, uint16_t c, const int d, int64_t e, size_t f,
                        real g, double h, Colour i, Small j, half k, __hip_bfloat16 l, int) {}
__global__ void pointers(const real* __restrict__ in, float* const out, const int sized[8],
                         Row* rows, const Row* const_rows, volatile unsigned* flag,
                         __hip_bfloat16* brain) {}
__global__ void vectors(float3 a, float4 b, int2 c, float4* d) {}
__global__ void indirect(void* a, unsigned** b, Node* c, Incomplete* d, Either* e,
                         FlagsAndPointer* f, ns::Pair<int*>* g, Virtual* h) {}
__global__ void direct(Padded* a, Flags* b, ns::Pair<short>* c) {}
__global__ void by_value(Table table, Node node, Derived derived, Flags flags, Either either,
                         Tagged tagged, Private secret) {}
__global__ void layouts(Packed* a, Wide* b, Tail* c, ns::Triple<double>* d, ns::Wrapper<Padded>* e,
                        Plain* f) {}

__global__ void twice(int* out) {}
__global__ void twice(float* out) {}
__global__ void by_reference(const int& value) {}
__global__ void only_declared(int* out);

__device__ unsigned counter;
__constant__ Padded settings;
__device__ Node* head;
