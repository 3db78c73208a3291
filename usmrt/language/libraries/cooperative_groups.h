#include <usmrt_common/groups.h>
