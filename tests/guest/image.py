"""The guest's kernel and initramfs, made once and kept outside the checkout."""

import fcntl
import hashlib
import lzma
import os
import re
import shutil
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.guest import GuestError

_KERNEL_PACKAGE = "linux-image-amd64"
_INIT = Path(__file__).with_name("init.sh")
# What it takes to reach the host's files. The guest loads the other modules from there, on demand.
_BOOT_MODULES = ("virtio_pci", "virtio_console", "virtio_rng", "9pnet_virtio", "9p", "overlay")
_PACKAGE_OF = {
    "apt-cache": "apt",
    "apt-get": "apt",
    "busybox": "busybox-static",
    "cpio": "cpio",
    "depmod": "kmod",
    "dpkg-deb": "dpkg",
    "modprobe": "kmod",
    "qemu-system-x86_64": "qemu-system-x86",
    "setpriv": "util-linux",
}


@dataclass(frozen=True)
class Image:
    kernel: Path
    modules: Path
    initramfs: Path


def program(name):
    """Return the path of a program, or say which package has it."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    if path is None:
        raise GuestError(f"{name} is missing; run: apt-get install {_PACKAGE_OF[name]}")
    return path


def prepare():
    """Return the image, making whatever part of it the cache lacks."""
    cache = _cache()
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        kernel = _cached(cache / "kernel", _fetch_kernel)
        recipe = hashlib.sha256(_INIT.read_bytes() + repr(_BOOT_MODULES).encode()).hexdigest()[:12]
        initramfs = _cached(kernel / f"initramfs-{recipe}", lambda scratch: _pack_initramfs(kernel, scratch))
    return Image(kernel / "vmlinux", _modules(kernel), initramfs)


def _cache():
    if chosen := os.environ.get("HIPWAN_GUEST_CACHE"):
        return Path(chosen).resolve()
    return (Path("/var/cache") if os.geteuid() == 0 else Path.home() / ".cache") / "hipwan-tests"


def _cached(target, make):
    """`target` appears by a rename, so an interrupted run leaves nothing that passes for finished."""
    if not target.exists():
        scratch = target.with_name("unfinished")
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        made = make(scratch)
        os.sync()
        made.rename(target)
        shutil.rmtree(scratch)
    return target


def _fetch_kernel(scratch):
    depends = _output("apt-cache", "depends", _KERNEL_PACKAGE, remedy="run apt-get update, on Debian amd64")
    package = re.search(r"linux-image-\d\S+", depends.decode())
    if package is None:
        raise GuestError(f"apt does not know {_KERNEL_PACKAGE}; run apt-get update, on Debian amd64")
    download = ("-o", "APT::Sandbox::User=root", "-o", "Acquire::Retries=3", "download", package[0])
    _output("apt-get", *download, cwd=scratch, remedy="run apt-get update")
    unpacked, kernel = scratch / "unpacked", scratch / "kernel"
    _output("dpkg-deb", "--extract", next(scratch.glob("*.deb")), unpacked)

    (kernel / "lib").mkdir(parents=True)
    next(unpacked.glob("**/lib/modules")).rename(kernel / "lib/modules")
    _output("depmod", "--basedir", kernel, _modules(kernel).name)
    (kernel / "vmlinux").write_bytes(_decompress(next(unpacked.glob("boot/vmlinuz-*")).read_bytes()))
    return kernel


def _modules(kernel):
    return next((kernel / "lib/modules").iterdir())


def _decompress(bzimage):
    """Take the ELF kernel out of a bzImage, which an emulated CPU would spend seconds on at every boot.

    The offsets are those of the x86 boot protocol: setup_sects and payload_offset.
    """
    (payload_offset,) = struct.unpack_from("<I", bzimage, 0x248)
    return lzma.LZMADecompressor().decompress(bzimage[(bzimage[0x1F1] + 1) * 512 + payload_offset :])


def _pack_initramfs(kernel, scratch):
    tree = scratch / "tree"
    (tree / "modules").mkdir(parents=True)
    shutil.copy(program("busybox"), tree / "busybox")
    shutil.copy(_INIT, tree / "init")
    (tree / "init").chmod(0o755)

    where = ("--dirname", kernel, "--set-version", _modules(kernel).name, "--config", os.devnull)
    steps = _output("modprobe", *where, "--show-depends", "--all", *_BOOT_MODULES).decode()
    for order, module in enumerate(dict.fromkeys(re.findall(r"^insmod (.+?) *$", steps, re.MULTILINE))):
        shutil.copy(module, tree / "modules" / f"{order:02}-{Path(module).name}")

    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    archive = scratch / "initramfs"
    archive.write_bytes(_output("cpio", "--create", "--format=newc", cwd=tree, stdin=names.encode()))
    return archive


def _output(name, *arguments, cwd=None, stdin=b"", remedy=None):
    done = subprocess.run([program(name), *arguments], cwd=cwd, input=stdin, capture_output=True)
    if done.returncode:
        cause = f"{name} failed: {done.stderr.decode(errors='replace').strip()}"
        raise GuestError(f"{cause}; {remedy}" if remedy else cause)
    return done.stdout
