"""Booting the guest, and seeing one command through in it."""

import importlib.util
import os
import py_compile
import secrets
import select
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.guest import GuestError
from tests.guest.image import prepare, program

_CHECKOUT = Path(__file__).resolve().parents[2]
# The guest mounts its own file systems here.
_COVERED = ("/run", "/dev/shm")
_INHERITED = ("HIPWAN_", "PYTHON", "PYTEST_ADDOPTS", "HOME", "LANG", "LC_", "TZ", "COLUMNS")
_KERNEL_ARGUMENTS = (
    "console=ttyS0 quiet panic=-1 oops=panic",
    # A busy host stalls an emulated CPU for long enough to fail the kernel's checks of its timers.
    "no_timer_check tsc=reliable nowatchdog",
    # These only cost time.
    "mitigations=off init_on_alloc=0 cryptomgr.notests audit=0 apparmor=0",
    # QEMU can reuse the code that it translated for one process if the next has it at the same addresses.
    "norandmaps",
)
_SHARE = "security_model=none,readonly=on,multidevs=remap"
_QEMU_ARGUMENTS = (
    "-nodefaults -no-user-config -no-reboot -display none -nic none",
    "-accel tcg,thread=multi -cpu max,la57=off -smp 2 -m 2G",
    f"-virtfs local,mount_tag=host,path=/,{_SHARE} -virtfs local,mount_tag=job,path=.,{_SHARE}",
    "-device virtio-rng-pci -serial file:console",
    "-device virtio-serial-pci -chardev stdio,id=output,signal=off -device virtserialport,chardev=output",
)


def run(command, timeout):
    """Run `command` as root in a fresh guest, copy its output to ours, and return its exit code."""
    image = prepare()
    ending = f"\x1e{secrets.token_hex(8)}"
    with tempfile.TemporaryDirectory(prefix="hipwan-guest-") as directory:
        job = Path(directory)
        (job / "command").write_text(_script(command, ending))
        (job / "binds").write_text("".join(f"{source}\n{target}\n" for source, target in _binds(image)))
        (job / "console").touch()
        _compile_packages(job / "bytecode")
        with subprocess.Popen(_qemu(image), cwd=job, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qemu:
            try:
                return _relay(qemu.stdout.fileno(), ending.encode(), timeout)
            except GuestError:
                sys.stderr.write((job / "console").read_text(errors="replace")[-6000:])
                raise
            finally:
                qemu.kill()


def _qemu(image):
    return [
        *(program("setpriv"), "--pdeathsig", "KILL", program("qemu-system-x86_64")),
        *" ".join(_QEMU_ARGUMENTS).split(),
        *("-kernel", image.kernel, "-initrd", image.initramfs, "-append", " ".join(_KERNEL_ARGUMENTS)),
    ]


def _binds(image):
    yield image.modules, Path("/lib").resolve() / "modules" / image.modules.name
    for needed in sorted({Path(path).resolve() for path in (_CHECKOUT, ".", sys.prefix, sys.base_prefix)}):
        if any(needed.is_relative_to(covered) for covered in _COVERED):
            yield needed, needed


def _compile_packages(tree):
    """Lay out our packages' bytecode for the guest, which would take far longer to compile it."""
    tree.mkdir()
    for source in _CHECKOUT.glob("*/hipwan_*/**/*.py"):
        cached = Path(importlib.util.cache_from_source(source))
        py_compile.compile(source, tree / cached.relative_to("/"), quiet=2)


def _script(command, ending):
    environment = {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}
    environment["PATH"] = f"{Path(sys.executable).parent}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
    environment["TMPDIR"] = "/run/tmp"
    environment["PYTHONUNBUFFERED"] = "1"
    # The guest's writes never reach the host, and without bytecode every process would compile anew.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    launch = [
        *("/usr/bin/env", "-i", *(f"{name}={value}" for name, value in environment.items())),
        # While the monotonic clock is under 10 s, Open vSwitch counts no CPUs and starts no upcall handlers.
        *("unshare", "--time", "--monotonic=60", "--fork", "--", *command),
    ]
    return f"cd {shlex.quote(str(Path.cwd()))} && {shlex.join(launch)}\nprintf '%s%03d' '{ending}' $?\n"


def _relay(output, ending, timeout):
    """Copy the guest's output up to `ending`, and return the three-digit exit code that follows it.

    The code shares a stream with the output so that it cannot overtake it, and so that nothing waits for
    daemons that the command left running.
    """
    deadline = time.monotonic() + timeout
    held = b""
    while (left := deadline - time.monotonic()) > 0 and select.select([output], [], [], left)[0]:
        chunk = os.read(output, 65536)
        if not chunk:
            raise GuestError("the guest died before its command ended")
        text, found, code = (held + chunk).partition(ending)
        held = found + code
        if not found and (start := text.rfind(ending[:1])) >= 0 and ending.startswith(text[start:]):
            text, held = text[:start], text[start:]
        sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()
        if len(code) >= 3:
            return int(code[:3])
    raise GuestError(f"the command was still running after {timeout:g} s; --timeout allows it more")
