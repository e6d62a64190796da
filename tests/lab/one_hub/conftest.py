import pytest

from tests.lab.running import DEMO, RunningLab


@pytest.fixture(scope="package", params=["userspace", pytest.param("kernel", marks=pytest.mark.kernel)])
def shared_demo(request):
    with RunningLab(DEMO, request.param) as lab:
        assert {switch["datapath"] for switch in lab.status()["switches"]} == {request.param}
        yield lab


@pytest.fixture
def demo(shared_demo):
    """The demo network on each back end. Tests share it, so each leaves it as it was."""
    shared_demo.start("east", "ohio", "idaho", "texas")
    shared_demo.settle()
    return shared_demo


@pytest.fixture(scope="package")
def shared_lab():
    with RunningLab(DEMO) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab):
    """The demo network, where the back end does not matter. Tests share this one too."""
    shared_lab.settle()
    return shared_lab
