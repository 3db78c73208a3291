"""The suite's chapters. The files `test_NAME.py` and `test_NAME_*.py` make up chapter NAME."""

CHAPTERS = (
    "usm", "queues", "events", "copies", "launch", "values", "pointers", "residency", "ordering",
    "occupancy", "tuning", "graphs", "devices", "lifetime", "language", "images",
)  # fmt: skip


def chapter_of(file_name: str) -> str:
    return file_name.removeprefix("test_").removesuffix(".py").partition("_")[0]
