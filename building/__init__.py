"""How setup.py compiles the engine. None of this is installed."""
