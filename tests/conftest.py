import os

os.environ.setdefault("USMRT_CPU_DEVICES", "2")
