"""What can be tried of the OpenWrt package without OpenWrt: its files, under BusyBox, with no real procd."""

import os
import re
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import hipwan_agent
from tests.packaging import openwrt
from tests.waiting import wait_until

# The parts of the standard library that python3-light leaves to packages of their own.
OWN_NAME = (
    "asyncio cgi ctypes dbm decimal distutils email logging lzma multiprocessing pydoc readline sqlite3"
)
SPLIT = {name: name for name in (*OWN_NAME.split(), "unittest", "urllib", "uuid", "xml")}
SPLIT |= {"unicodedata": "codecs", "curses": "ncurses", "ssl": "openssl"}
# What rc.common gives an init script. Settings come from variables, and what procd is told is printed.
RC_COMMON = """
config_load() { :; }
config_get() { eval "$1=\\${UCI_$3:-\\$4}"; }
config_get_bool() { config_get "$@"; }
procd_open_instance() { :; }
procd_close_instance() { :; }
procd_set_param() { if [ "$1" = command ]; then shift; printf '\\n%s' "$*"; fi; }
procd_append_param() { shift; printf ' %s' "$*"; }
mount -t tmpfs none /var/run
mkdir /var/run/openvswitch; touch /var/run/openvswitch/ovs-vswitchd.pid
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    openwrt.stage(folder := tmp_path_factory.mktemp("openwrt"))
    return folder


def python(root, *words):
    environment = {"PYTHONPATH": str(root / openwrt.SITE), "PATH": os.environ["PATH"]}
    return subprocess.check_output([sys.executable, *words], env=environment, text=True, cwd=root)


def depends():
    return set(re.findall(r"\+(?:\w+:)?([\w-]+)", openwrt.definition()))


def start_service(root, then="", **settings):
    script = f"{RC_COMMON}\n. {root}/etc/init.d/hipwan-agent\nstart_service\necho\n{then}"
    environment = {f"UCI_{name}": value for name, value in settings.items()} | {"PATH": os.environ["PATH"]}
    command = ["unshare", "--mount", "busybox", "ash", "-ec", script]
    return subprocess.check_output(command, env=environment, text=True).strip().splitlines()


def test_the_command_runs_from_bytecode_alone_and_keeps_its_data_on_flash(root):
    assert python(root, "usr/bin/hipwan-agent", "--version").split()[-1] == version("hipwan")
    show = """
import hipwan_agent, os, runpy
hipwan_agent.main = lambda: print(hipwan_agent.__file__, os.environ["HIPWAN_AGENT_DATA"])
runpy.run_path("usr/bin/hipwan-agent")
"""
    module, data = python(root, "-c", show).split()
    assert module == f"{root / openwrt.SITE}/hipwan_agent/__init__.pyc"
    assert f"{data}/" in openwrt.definition("/conffiles").split()
    assert not list(root.rglob("hipwan-esp"))


def test_it_depends_on_every_part_of_python_that_the_agent_loads(root):
    load = """
import importlib, pkgutil, sys, hipwan_agent
hipwan_agent._footprint.reduce()
for module in pkgutil.walk_packages(hipwan_agent.__path__, "hipwan_agent."):
    importlib.import_module(module.name)
"controller.example.net".encode("idna")
print(*sys.modules)
"""
    loaded = set(python(root, "-c", load).split())
    # shutil loads lzma only if it is there.
    needed = {f"python3-{SPLIT[name]}" for name in loaded & SPLIT.keys() - {"lzma"}}
    assert "python3-openssl" in needed
    assert needed <= depends()


def test_it_depends_on_every_kernel_module_that_the_doctor_asks_for():
    backends = Path(hipwan_agent.__file__).parent / "_backends"
    text = "".join((backends / name).read_text() for name in ("kernel_probe.py", "kernel_mss.py"))
    asked = set(re.findall(r"kmod-[\w-]+", text))
    assert "kmod-openvswitch" in asked
    assert asked <= depends()


@pytest.mark.parametrize("part", ["/prerm", "/postrm"])
def test_the_scripts_in_the_makefile_pass_shellcheck_and_do_nothing_in_an_upgrade(part):
    script = openwrt.definition(part)
    subprocess.run(["shellcheck", "-"], input=script, text=True, check=True)
    ran = subprocess.run(
        ["busybox", "ash", "-xc", script], env={"PKG_UPGRADE": "1"}, capture_output=True, text=True
    )
    assert ran.returncode == 0
    assert {line.split()[1] for line in ran.stderr.splitlines()} == {"'['", "exit"}


def test_procd_is_given_a_command_that_the_agent_takes(root):
    agent, watch = (line.split() for line in start_service(root, log_json="1"))
    assert all(os.access(f"{root}{command[0]}", os.X_OK) for command in (agent, watch))
    options = hipwan_agent.main.commands[agent[1]].make_context(agent[1], agent[2:]).params
    assert (str(options["token_file"]), options["as_json"]) == ("/etc/hipwan-agent/token", True)


def test_a_token_from_uci_goes_to_a_private_file_and_not_on_the_command_line(root):
    file = "/var/run/hipwan-agent/token"
    agent, _, mode, content = start_service(root, f"stat -c %a {file}; cat {file}", token="s3cret")
    assert agent.endswith(f"--token-file {file}")
    assert (mode, content) == ("600", "s3cret")


def test_a_disabled_agent_is_not_started(root):
    assert start_service(root, enabled="0") == []


def test_nftables_takes_the_firewall_rules(root):
    rules = root / "usr/share/nftables.d/chain-pre"
    ruleset = f"""table inet fw4 {{
        chain input {{ type filter hook input priority filter; include "{rules}/input/50-hipwan.nft"
        }}
        chain srcnat {{ type nat hook postrouting priority srcnat; include "{rules}/srcnat/50-hipwan.nft"
        }}
    }}"""
    command = ["unshare", "--net", "sh", "-c", "nft -f - && nft list ruleset"]
    assert subprocess.check_output(command, input=ruleset, text=True).count("241.0.0.0/16") == 3


def test_a_killed_ovsdb_server_is_started_again(root, tmp_path):
    environment = os.environ | {"OVS_RUNDIR": str(tmp_path)}
    database, pid_file = tmp_path / "conf.db", tmp_path / "ovsdb-server.pid"
    subprocess.run(["ovsdb-tool", "create", database], check=True)
    start = ["ovsdb-server", "--pidfile", database]

    def pid():
        return int(pid_file.read_text()) if pid_file.exists() else None

    first = subprocess.Popen(start, env=environment)
    watch = ["busybox", "ash", root / "usr/libexec/hipwan-ovs-watch", *start]
    with first, subprocess.Popen(watch, env=environment, start_new_session=True) as watching:
        try:
            wait_until(pid, "the first server")
            first.kill()
            first.wait()
            wait_until(lambda: pid() not in (None, first.pid), "a second server")
        finally:
            first.kill()
            os.killpg(watching.pid, signal.SIGKILL)
