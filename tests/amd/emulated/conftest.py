from pathlib import Path

import pytest

import usmrt

from . import machine


def pytest_collection_modifyitems(items):
    items[:] = [
        item
        for item in items
        if all(machine.NAME in mark.args for mark in item.iter_markers("machines"))
    ]


def pytest_itemcollected(item):
    if Path(__file__).parent in item.path.parents:
        item.add_marker(pytest.mark.filterwarnings("error::usmrt.HostAtomicsWarning"))


@pytest.fixture
def q():
    with usmrt.Context("amd") as context:
        yield usmrt.Queue(context=context)
