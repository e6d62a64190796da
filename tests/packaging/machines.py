"""Clean Debian machines: a debootstrap each, booted by systemd-nspawn in a namespace with no route out."""

import os
import platform
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.waiting import wait_until

CHECKOUT = Path(__file__).parents[2]
PATIENCE = int(os.environ.get("HIPWAN_TEST_PATIENCE", "180"))

_ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "DEBIAN_FRONTEND": "noninteractive",
    "LANG": "C.UTF-8",
}
_CGROUPS = Path("/sys/fs/cgroup")


def run(*words, check=True, **options):
    done = subprocess.run(
        list(map(str, words)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )
    assert not check or done.returncode == 0, f"{words} ended with {done.returncode}:\n{done.stdout}"
    return done


def unpack_debian(root):
    """A minimal system of this machine's release. It is made once; delete the tarball to get a newer one."""
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    tarball = CHECKOUT / ".cache" / f"debootstrap-{release}.tar"
    root.mkdir()
    if tarball.exists():
        run("tar", "-xf", tarball, "-C", root)
        return
    run(
        "debootstrap",
        "--variant=minbase",
        "--include=systemd,systemd-sysv,dbus,iproute2,procps",
        release,
        root,
    )
    tarball.parent.mkdir(exist_ok=True)
    run("tar", "-cf", tarball.with_suffix(".part"), "--exclude=*.deb", "-C", root, ".")
    tarball.with_suffix(".part").replace(tarball)


def fetch(root, *packages):
    """Download what these need, and install nothing."""
    run("chroot", root, "apt-get", "update", "-qq", env=_ENVIRONMENT)
    options = ("-qq", "--download-only", "--no-install-recommends")
    run("chroot", root, "apt-get", "install", *options, *packages, env=_ENVIRONMENT)


@contextmanager
def namespace(name):
    name = f"hipwan-deb-{os.getpid()}-{name}"
    run("ip", "netns", "add", name)
    try:
        yield name
    finally:
        run("ip", "netns", "delete", name)


def cable(*ends):
    """Each end is a namespace, an interface, and its address or None."""
    (here, near, _), (there, far, _) = ends
    run("ip", "-n", here, "link", "add", near, "type", "veth", "peer", far, "netns", there)
    for space, interface, address in ends:
        run("ip", "-n", space, "link", "set", interface, "up")
        if address:
            run("ip", "-n", space, "address", "add", address, "dev", interface)


class Machine:
    def __init__(self, root, network):
        self.root, self.network = root, network

    def __enter__(self):
        self._cgroups = _own_cgroups(self.network)
        self.boot()
        return self

    def __exit__(self, *_error):
        self.halt()

    def boot(self):
        for cgroup in self._cgroups:
            cgroup.mkdir()
        enter = "".join(f"echo $$ >{cgroup}/cgroup.procs; " for cgroup in self._cgroups)
        command = [
            *("sh", "-ec", enter + 'exec "$@"', "sh"),
            *("env", "SYSTEMD_NSPAWN_API_VFS_WRITABLE=network"),
            *("systemd-nspawn", "--boot", "--register=no", "--console=pipe", "--link-journal=no"),
            *(f"--directory={self.root}", f"--machine={self.network}", "--resolv-conf=off"),
            f"--network-namespace-path=/run/netns/{self.network}",
            *("--capability=CAP_NET_ADMIN", "--system-call-filter=pidfd_getfd"),
            *(["--keep-unit"] if self._cgroups else []),
        ]
        log = self.root.with_suffix(".log")
        with log.open("w") as output:
            self._nspawn = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

        def init():
            assert self._nspawn.poll() is None, log.read_text()
            return run("pgrep", "-x", "systemd", "-P", self._nspawn.pid, check=False).stdout.strip()

        try:
            self._init = wait_until(init, "systemd to start", PATIENCE)
            self.wait("systemctl is-system-running | grep -Ex 'running|degraded'")
        except BaseException:
            self.halt()
            raise

    def halt(self):
        self._nspawn.send_signal(signal.SIGTERM)
        self._nspawn.wait(PATIENCE)
        for cgroup in self._cgroups:
            for folder, _, _ in os.walk(cgroup, topdown=False):
                Path(folder).rmdir()

    def attempt(self, script, check=False):
        enter = ("nsenter", "--target", self._init, "--all")
        return run(*enter, "sh", "-ec", script, env=_ENVIRONMENT, check=check)

    def sh(self, script):
        return self.attempt(script, check=True).stdout.strip()

    def succeeds(self, script):
        return self.attempt(script).returncode == 0

    def wait(self, script):
        try:
            wait_until(lambda: self.succeeds(script), script, PATIENCE)
        except AssertionError as error:
            error.add_note(self.attempt("journalctl --no-pager -n 60").stdout)
            raise

    def apt(self, words):
        options = "-y --no-install-recommends -o Dpkg::Options::=--force-confold -o Dpkg::Use-Pty=0"
        return self.sh(f"apt-get {options} {words}")

    def main_pid(self, unit):
        return int(self.sh(f"systemctl show --value -p MainPID {unit}"))


def _own_cgroups(name):
    """Where systemd runs, it gives each container a cgroup. Elsewhere they would all take the same one."""
    if Path("/run/systemd/system").exists():
        return []
    if (_CGROUPS / "cgroup.procs").exists():
        return [_CGROUPS / name]
    return [_CGROUPS / tree / name for tree in ("systemd", "unified") if (_CGROUPS / tree).exists()]
