"""The machine that the figures come from."""

import os
import platform
import re
import time
from dataclasses import dataclass
from pathlib import Path

from hipwan_lab._error import LabError

TICKS = os.sysconf("SC_CLK_TCK")

_CRYPTO_FLAGS = ("aes", "pclmulqdq", "pmull", "vaes", "vpclmulqdq", "avx2", "avx512f", "sha_ni", "sha2")


@dataclass(frozen=True, kw_only=True)
class Machine:
    processor: str
    cores: int
    instructions: tuple[str, ...]
    virtual: bool
    memory_gb: float
    system: str
    kernel: str
    congestion_control: str


def describe() -> Machine:
    cpuinfo = _read("/proc/cpuinfo")
    flags = _field(cpuinfo, "flags|Features").split()
    name = _field(cpuinfo, "model name") or platform.machine()
    # A hypervisor often gives a whole range of processors one name.
    family = (
        f" (family {number}, model {_field(cpuinfo, 'model')})"
        if (number := _field(cpuinfo, "cpu family"))
        else ""
    )
    return Machine(
        processor=name + family,
        cores=len(os.sched_getaffinity(0)),
        instructions=tuple(flag for flag in _CRYPTO_FLAGS if flag in flags),
        virtual="hypervisor" in flags,
        memory_gb=round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9, 1),
        system=platform.freedesktop_os_release()["PRETTY_NAME"],
        kernel=platform.release(),
        congestion_control=_read("/proc/sys/net/ipv4/tcp_congestion_control").strip(),
    )


def refuse_emulation() -> None:
    vendor = _read("/sys/class/dmi/id/sys_vendor")
    clocks = _read("/sys/devices/system/clocksource/clocksource0/available_clocksource")
    if is_emulated(_read("/proc/cpuinfo"), vendor, clocks):
        raise LabError(
            "QEMU emulates this processor, so no figure would be a speed; use KVM or real hardware"
        )


def is_emulated(cpuinfo: str, vendor: str, clocks: str) -> bool:
    """QEMU's emulator can pose as any x86 processor, but cannot offer KVM's clock."""
    is_x86 = bool(_field(cpuinfo, "cpu family"))
    without_kvm = is_x86 and vendor.strip() == "QEMU" and "kvm-clock" not in clocks
    # On Arm it names no maker for its own processor.
    return (
        without_kvm or "TCG" in _field(cpuinfo, "model name") or _field(cpuinfo, "CPU implementer") == "0x00"
    )


def busy_seconds() -> float:
    """A clock of the work of all cores. It goes by idle time, which is exact; the rest is sampled."""
    cores = [line.split() for line in _read("/proc/stat").splitlines() if re.match(r"cpu\d", line)]
    # Idle, waiting for a disk, and taken by the hypervisor.
    unused = sum(int(core[column]) for core in cores for column in (4, 5, 8))
    return len(cores) * time.monotonic() - unused / TICKS


def _field(cpuinfo: str, name: str) -> str:
    found = re.search(rf"^(?:{name})\s*: (.*)$", cpuinfo, re.MULTILINE)
    return found[1] if found else ""


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""
