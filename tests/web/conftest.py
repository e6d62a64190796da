import pytest

from tests.browsing import browser, page
from tests.serving import Served, served

__all__ = ["browser", "page", "served"]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """For tests that never stop the controller. Each applies its own intent; enrolments last the module."""
    with Served(tmp_path_factory.mktemp("shared")) as controller:
        yield controller
        assert "Traceback" not in controller.log
