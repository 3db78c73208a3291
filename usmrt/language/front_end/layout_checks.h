// Compiled by every toolchain, after the user's source: what the layout assertions are made of.
#ifdef __CUDACC_RTC__
#pragma nv_diag_suppress 1427  // offsetof in a class with bases
#define USMRT_OFFSET_OF(type, member) ((unsigned long long)__INTADDR__(&((type*)0)->member))
#else
#pragma GCC diagnostic ignored "-Winvalid-offsetof"
#pragma GCC diagnostic ignored "-Wignored-attributes"
#define USMRT_OFFSET_OF(type, member) __builtin_offsetof(type, member)
#endif

template <class... usmrt_Ts> struct usmrt_list { enum { usmrt_count = sizeof...(usmrt_Ts) }; };
template <class... usmrt_Ts>
__host__ __device__ usmrt_list<usmrt_Ts...> usmrt_parameters(void (*)(usmrt_Ts...)) { return {}; }

template <class usmrt_T> struct usmrt_is { typedef usmrt_T usmrt_type; };

template <int usmrt_N, class usmrt_T> struct usmrt_at;
template <class usmrt_T, class... usmrt_Ts>
struct usmrt_at<0, usmrt_list<usmrt_T, usmrt_Ts...> > : usmrt_is<usmrt_T> {};
template <int usmrt_N, class usmrt_T, class... usmrt_Ts>
struct usmrt_at<usmrt_N, usmrt_list<usmrt_T, usmrt_Ts...> >
    : usmrt_at<usmrt_N - 1, usmrt_list<usmrt_Ts...> > {};

template <class usmrt_T> struct usmrt_element;
template <class usmrt_T, decltype(sizeof 0) usmrt_N>
struct usmrt_element<usmrt_T[usmrt_N]> : usmrt_is<usmrt_T> {};

template <class usmrt_T> struct usmrt_plain : usmrt_is<usmrt_T> {};
template <class usmrt_T> struct usmrt_plain<const usmrt_T> : usmrt_plain<usmrt_T> {};
template <class usmrt_T> struct usmrt_plain<volatile usmrt_T> : usmrt_plain<usmrt_T> {};
template <class usmrt_T> struct usmrt_plain<const volatile usmrt_T> : usmrt_plain<usmrt_T> {};
template <class usmrt_T> struct usmrt_plain<usmrt_T* __restrict__> : usmrt_is<usmrt_T*> {};

// NumPy's kind for a number; else e: enum, p: pointer, c: pointer to const, o: other.
template <char usmrt_C> struct usmrt_coded { enum { usmrt_code = usmrt_C }; };
template <class usmrt_T> struct usmrt_kind : usmrt_coded<__is_enum(usmrt_T) ? 'e' : 'o'> {};
template <class usmrt_T> struct usmrt_kind<usmrt_T*> : usmrt_coded<'p'>, usmrt_is<usmrt_T> {};
template <class usmrt_T> struct usmrt_kind<const usmrt_T*> : usmrt_coded<'c'>, usmrt_is<usmrt_T> {};
template <> struct usmrt_kind<bool> : usmrt_coded<'b'> {};
template <> struct usmrt_kind<char> : usmrt_coded<((char)-1 > 0) ? 'u' : 'i'> {};
template <> struct usmrt_kind<signed char> : usmrt_coded<'i'> {};
template <> struct usmrt_kind<short> : usmrt_coded<'i'> {};
template <> struct usmrt_kind<int> : usmrt_coded<'i'> {};
template <> struct usmrt_kind<long> : usmrt_coded<'i'> {};
template <> struct usmrt_kind<long long> : usmrt_coded<'i'> {};
template <> struct usmrt_kind<unsigned char> : usmrt_coded<'u'> {};
template <> struct usmrt_kind<unsigned short> : usmrt_coded<'u'> {};
template <> struct usmrt_kind<unsigned> : usmrt_coded<'u'> {};
template <> struct usmrt_kind<unsigned long> : usmrt_coded<'u'> {};
template <> struct usmrt_kind<unsigned long long> : usmrt_coded<'u'> {};
template <> struct usmrt_kind<char16_t> : usmrt_coded<'u'> {};
template <> struct usmrt_kind<char32_t> : usmrt_coded<'u'> {};
template <> struct usmrt_kind<float> : usmrt_coded<'f'> {};
template <> struct usmrt_kind<double> : usmrt_coded<'f'> {};
