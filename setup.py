"""The native parts. Everything else about the package is in pyproject.toml."""

from setuptools import setup

setup()
