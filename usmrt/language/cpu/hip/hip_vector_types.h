// Every program has this already, from usmrt/prelude.h.
