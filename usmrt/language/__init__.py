"""The kernel language's headers: those in common, and each platform's own."""

from pathlib import Path

HEADERS = Path(__file__).parent
