import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from hipwan_channel import Datapath
from hipwan_controller import _pipeline
from tests.planning.open_vswitch import OpenVswitch


@pytest.fixture(scope="module")
def shared_ovs():
    with ExitStack() as cleanup:
        # The path of a Unix socket must be shorter than pytest's folders are.
        yield OpenVswitch(cleanup, Path(cleanup.enter_context(tempfile.TemporaryDirectory())))


@pytest.fixture
def ovs(shared_ovs):
    shared_ovs.clear()
    return shared_ovs


@pytest.fixture
def sabotage(monkeypatch):
    """A `monkeypatch` for the pipeline, under which no program is taken from other tests or left to them."""
    monkeypatch.setattr(_pipeline, "_SHARED", {})
    return monkeypatch


@pytest.fixture(params=Datapath)
def datapath(request):
    return request.param
