// cuda::std is std, but for its atomics and its complex numbers.
#pragma once

namespace std {}
namespace cuda::std {
using namespace ::std;
}
