"""Each platform is a module whose `load()` gives a `base.Platform` or raises Unavailable."""
