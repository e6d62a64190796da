"""The speed benchmark, run for real as briefly as it can be."""

import json

from tests.lab.running import DEMO, RunningLab


def test_the_benchmark_reports_hipwan_and_its_peer(tmp_path):
    lab = RunningLab(DEMO)
    brief = ["--seconds=1", "--runs=1", "--measure=tcp", "--pair=spoke-hub", "--peer=wireguard-go"]
    report = json.loads(lab.command("bench", *brief, f"--output={tmp_path}/run", "--json").stdout)
    measured = {result["name"]: result["median_mbit_s"] for result in report["results"]}
    assert (
        list(measured) == ["hipwan", "wireguard-go"] or "not installed" in report["skipped"]["wireguard-go"]
    )
    assert measured["hipwan"] > 0
    assert json.loads((tmp_path / "run.json").read_text()) == report
    assert "hipwan" in (tmp_path / "run.svg").read_text()
    assert not list(lab.folder.path.parent.glob(f"{lab.name[:26]}-bench"))
