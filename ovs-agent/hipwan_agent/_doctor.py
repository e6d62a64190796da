"""What this machine lacks to be a switch, and which back end it can run."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hipwan_agent._backends import kernel, userspace
from hipwan_agent._backends.interface import Backend, Finding
from hipwan_agent._error import AgentError
from hipwan_channel import Datapath
from hipwan_hip import has_ml_kem

_OLDEST_OVS = (2, 17)
_GET_OVS = "Debian: apt install openvswitch-switch; OpenWrt: opkg install openvswitch"
_PROBES = {Datapath.KERNEL: kernel.findings, Datapath.USERSPACE: userspace.findings}


@dataclass(frozen=True)
class Diagnosis:
    basics: list[Finding]
    backends: Mapping[Datapath, list[Finding]]
    """In order of preference."""

    @property
    def datapath(self) -> Datapath | None:
        return next((datapath for datapath, findings in self.backends.items() if _passes(findings)), None)

    @property
    def ready(self) -> bool:
        return _passes(self.basics) and self.datapath is not None


def diagnose() -> Diagnosis:
    return Diagnosis(
        [_privilege(), *_open_vswitch(), _post_quantum()],
        {datapath: probe() for datapath, probe in _PROBES.items()},
    )


def choose_backend(wanted: Datapath | None, run_dir: Path) -> Backend:
    """Take the kernel if it can do the work, or else the engine."""
    lacks = []
    for datapath in [wanted] if wanted else _PROBES:
        lack = next((finding for finding in _PROBES[datapath]() if finding.remedy), None)
        if lack is None:
            kind = kernel.KernelBackend if datapath is Datapath.KERNEL else userspace.UserspaceBackend
            return kind(run_dir)
        lacks.append(f"{datapath}: {lack.detail}")
    raise AgentError(f"no back end can run here ({'; '.join(lacks)}); `hipwan-agent doctor` has the remedies")


def _passes(findings: list[Finding]) -> bool:
    return not any(finding.remedy for finding in findings)


def _post_quantum() -> Finding:
    """A switch can do without, so this passes whatever it finds."""
    lack = "only while the controller keys this switch, since this `cryptography` has no ML-KEM"
    return Finding("post-quantum keys", "available" if has_ml_kem() else lack)


def _privilege() -> Finding:
    if os.geteuid() == 0:
        return Finding("privilege", "running as root")
    return Finding("privilege", "not running as root", "use sudo")


def _open_vswitch() -> list[Finding]:
    if missing := [tool for tool in ("ovs-vsctl", "ovs-ofctl", "ovs-appctl") if not shutil.which(tool)]:
        return [Finding("Open vSwitch", f"{missing[0]} is not installed", _GET_OVS)]
    found = re.search(r"(\d+)\.(\d+)", _run("ovs-vsctl", "--version").stdout)
    if not found or (int(found[1]), int(found[2])) < _OLDEST_OVS:
        return [Finding("Open vSwitch", "the version is older than 2.17", _GET_OVS)]
    installed = Finding("Open vSwitch", f"version {found[0]}")
    for daemon, command in (
        ("ovsdb-server", "ovs-vsctl --timeout=5 show"),
        ("ovs-vswitchd", "ovs-appctl -T5 version"),
    ):
        if _run(*command.split()).returncode:
            start = "Debian: systemctl start openvswitch-switch; OpenWrt: service openvswitch start"
            return [installed, Finding("Open vSwitch daemons", f"{daemon} does not answer", start)]
    return [installed, Finding("Open vSwitch daemons", "running")]


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False)
