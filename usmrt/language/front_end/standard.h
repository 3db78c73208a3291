// What system headers that usmrt does not have would bring with them.
#include <usmrt/cmath.h>
#include <usmrt/cstdlib.h>
#include <usmrt/limits.h>
#include <usmrt/utility.h>
