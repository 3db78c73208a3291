// For <cstdio>, <cstdlib> and <cstring>.
#pragma once

namespace usmrt_std {
using ::abs, ::labs, ::llabs, ::malloc, ::free, ::memcpy, ::memset, ::printf;
}
