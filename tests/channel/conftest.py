import shutil

import pytest

from tests.channel.calling import PLANT, Site


@pytest.fixture(scope="session")
def first_site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.apply(PLANT)
        site.enrol("east", "ohio")
    return site


@pytest.fixture
def site(first_site, tmp_path):
    """A running controller at revision 1, with east and ohio enrolled."""
    site = Site(tmp_path)
    shutil.copytree(first_site.data, site.data)
    site.switches.update(first_site.switches)
    with site:
        yield site
