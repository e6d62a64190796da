"""The systemd units as files. `make test-deb` runs them."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DEBIAN = Path(__file__).parents[2] / "packaging/debian"


def analyse(*words):
    done = subprocess.run(["systemd-analyze", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("package", "most_exposed"), [("hipwan-agent", 40), ("hipwan-tokens", 40), ("hipwan-controller", 20)]
)
def test_systemd_finds_no_fault_and_rates_the_unit_as_confined(package, most_exposed, tmp_path):
    unit = tmp_path / f"{package}.service"
    text = next(DEBIAN.glob(f"*/{unit.name}")).read_text()
    unit.write_text(text.replace("=/usr/bin/hipwan", f"={Path(sys.executable).parent}/hipwan"))
    # A misspelt setting is only a warning.
    assert package not in analyse("verify", "--man=no", unit)
    analyse("security", "--offline=yes", f"--threshold={most_exposed}", unit)


@pytest.mark.parametrize("daemon", ["ovs-vswitchd", "ovsdb-server"])
def test_the_drop_in_fits_open_vswitchs_unit(daemon, tmp_path):
    unit = shutil.copy(f"/lib/systemd/system/{daemon}.service", tmp_path)
    Path(f"{unit}.d").mkdir()
    shutil.copy(DEBIAN / "hipwan-agent/openvswitch.conf", f"{unit}.d/hipwan.conf")
    assert "hipwan.conf" not in analyse("verify", "--man=no", unit)
