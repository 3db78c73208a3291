import pytest

import usmrt

from .stand_in import LateDevice


def test_a_stack_size_is_met_or_refused():
    usmrt.Context("cpu", stack_size="64K").close()
    with pytest.raises(usmrt.ArgumentError, match="stack_size of 1073741824 bytes is too large"):
        usmrt.Context("cpu", stack_size="1G")
    with pytest.raises(usmrt.DeviceError, match="stack"):
        usmrt.Context(LateDevice(), stack_size=1024)
