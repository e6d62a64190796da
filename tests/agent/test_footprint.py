import subprocess
import sys


def after_reducing(code):
    start = "import sys; from hipwan_agent import _cli, _footprint; _footprint.reduce()"
    return subprocess.check_output([sys.executable, "-c", f"{start}\n{code}"], text=True).split()


def test_the_running_agent_loads_only_the_parts_of_pyroute2_that_it_uses():
    modules = after_reducing(
        "from hipwan_agent import _agent, _doctor, _links; print(*_links.survey(), *sys.modules)"
    )
    assert {"lo", "pyroute2.iproute"} <= set(modules)
    assert not {"pyroute2.ndb", "sqlite3"} & set(modules)


def test_the_rest_of_pyroute2_is_there_when_asked_for():
    assert after_reducing("from pyroute2 import NDB; print(NDB.__name__)") == ["NDB"]
