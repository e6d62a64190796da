import pytest

from tests.lab.running import KERNEL_IS_LONG, RunningLab
from tests.lab.tokens.visiting import TOKENS, Echo


@pytest.fixture(scope="package", params=KERNEL_IS_LONG)
def lab(request):
    """Tests share it, so each leaves it as it was."""
    with RunningLab(TOKENS, request.param) as running:
        assert running.switch("gate")["datapath"] == request.param
        with Echo(running):
            yield running
