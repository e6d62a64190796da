import pytest

from tests.browsing import browser, page
from tests.serving import Served, served

__all__ = ["browser", "page", "served"]


@pytest.fixture(scope="package")
def shared(tmp_path_factory):
    """One controller for the tests that never stop it. Each applies its own intent; enrolments last."""
    with Served(tmp_path_factory.mktemp("shared")) as controller:
        yield controller
        assert "Traceback" not in controller.log
