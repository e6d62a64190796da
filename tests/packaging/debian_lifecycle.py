"""The packages in dist/, from installing to purging, under their units. `make test-deb` runs this.

The tests are one story and run in order. `east` has the controller and a hub, and `ohio` a spoke.
"""

import json
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from hipwan_channel import encode
from tests.agent.token_rig import KEY
from tests.packaging.machines import CHECKOUT, PATIENCE, Machine, cable, fetch, namespace, run, unpack_debian
from tests.waiting import wait_until

INTENT = """
switches:
  east: {role: hub, endpoint: 192.0.2.1}
  ohio:
networks:
  plant:
    kind: l2
    ports:
      - {switch: [east, ohio], interface: lan0}
"""
SCADA = "198.18.0.2"
HIPWAN = ". /var/lib/hipwan/admin.env; hipwan"
SECRETS = "cat /var/lib/hipwan/ca.key /var/lib/hipwan-agent/identity.pem | sha256sum"
ENGINE = "pgrep -x hipwan-esp"


def later_release(package, folder):
    """The same package with a higher version, and a settings file that has changed."""
    tree = folder / "tree"
    run("dpkg-deb", "--raw-extract", package, tree)
    control = tree / "DEBIAN/control"
    control.write_text(re.sub(r"(?m)^Version: .*", r"\g<0>+next", control.read_text()))
    for settings in tree.glob("etc/default/*"):
        settings.write_text(settings.read_text() + "# New in this release.\n")
    run("dpkg-deb", "-Znone", "--build", tree, folder / package.name)
    shutil.rmtree(tree)


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    folder = tmp_path_factory.mktemp("machines")
    packages = sorted(CHECKOUT.glob("dist/hipwan-*.deb"))
    assert len(packages) == 2, "run `make deb` first"
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        unpack_debian(root := folder / "east")
        (root / "srv/next").mkdir()
        for package in packages:
            shutil.copy(package, root / "srv")
            later_release(package, root / "srv/next")
        fetch(root, "postgresql", *(f"/srv/{package.name}" for package in packages))
        run("cp", "-a", root, folder / "ohio")
        net = {name: stack.enter_context(namespace(name)) for name in ("east", "ohio", "plc", "scada")}
        cable((net["east"], "wan0", "192.0.2.1/24"), (net["ohio"], "wan0", "192.0.2.2/24"))
        cable((net["ohio"], "lan0", None), (net["plc"], "eth0", "198.18.0.1/24"))
        cable((net["east"], "lan0", None), (net["scada"], "eth0", f"{SCADA}/24"))
        east, ohio = (stack.enter_context(Machine(folder / name, net[name])) for name in ("east", "ohio"))
        yield SimpleNamespace(east=east, ohio=ohio, plc=net["plc"], scada=net["scada"], folder=folder)


def status(plant):
    plant.east.wait(f"{HIPWAN} status")
    return json.loads(plant.east.sh(f"{HIPWAN} status --json"))


def settle(plant):
    def settled():
        now = status(plant)
        switches = [s["online"] and s["revision"] == now["revision"] for s in now["switches"]]
        return switches == [True, True] and now["tunnels"][0]["state"] == "up" and not now["alarms"]

    def answered():
        return run("ip", "netns", "exec", plant.plc, "ping", "-c1", "-W1", SCADA, check=False).returncode == 0

    try:
        wait_until(settled, "both switches and their tunnel, with no alarm", PATIENCE)
        wait_until(answered, "a ping to cross", PATIENCE)
    except AssertionError as error:
        error.add_note(f"{status(plant)}\n{plant.ohio.sh('journalctl --no-pager -n 60')}")
        raise


@contextmanager
def no_ping_lost(plant):
    log = plant.folder / "ping.log"
    command = ["ip", "netns", "exec", plant.plc, "ping", "-i0.05", "-w600", SCADA]

    def replies():
        return sorted(map(int, re.findall(r"bytes from .* icmp_seq=(\d+) ", log.read_text())))

    with log.open("w") as output, subprocess.Popen(command, stdout=output) as ping:
        try:
            wait_until(replies, "the first reply", PATIENCE)
            yield
            enough = len(replies()) + 20
            wait_until(lambda: len(replies()) > enough, "further replies", PATIENCE)
        finally:
            ping.send_signal(signal.SIGINT)
    assert replies() == list(range(1, replies()[-1] + 1))


def test_both_packages_install_on_one_machine_with_only_what_apt_fetched(plant):
    assert not plant.east.sh("ip route show default; ip -6 route show default")
    plant.east.apt("install /srv/hipwan-*.deb")
    plant.ohio.apt("install /srv/hipwan-agent_*.deb")
    units = "hipwan-*.service ovs-vswitchd.service ovsdb-server.service"
    assert "hipwan" not in plant.east.sh(
        f"cd /usr/lib/systemd/system; systemd-analyze verify --man=no {units}"
    )
    assert status(plant)["revision"] == 0
    assert "can be a switch" in plant.ohio.sh("hipwan-agent doctor")
    assert plant.ohio.sh("hipwan-hip --help")


def test_the_controller_has_its_own_user_many_files_and_private_settings(plant):
    pid = plant.east.main_pid("hipwan-controller")
    assert plant.east.sh(f"ps -o user= {pid}") == "hipwan"
    # A container's limit cannot exceed that of whatever started it.
    ceiling = int(plant.east.sh("prlimit --pid 1 --nofile --noheadings -o HARD"))
    assert int(plant.east.sh(f"awk '/open files/ {{print $4}}' /proc/{pid}/limits")) >= min(ceiling, 524288)
    assert plant.east.sh("stat -c %a /etc/default/hipwan-controller /var/lib/hipwan").split() == [
        "600",
        "700",
    ]


def test_switches_enrol_by_a_token_file_and_carry_tcp(plant):
    plant.east.sh("""sed -i 's/^HIPWAN_OPTIONS=.*/HIPWAN_OPTIONS="--advertise 192.0.2.1 --web-port 443"/' \
        /etc/default/hipwan-controller; systemctl restart hipwan-controller""")
    (plant.east.root / "srv/plant.yaml").write_text(INTENT)
    plant.east.wait(f"{HIPWAN} apply /srv/plant.yaml")
    for name in ("east", "ohio"):
        token = plant.east.sh(f"{HIPWAN} token {name} 2>/dev/null")
        getattr(plant, name).sh(f"echo {token} >/var/lib/hipwan-agent/token")
    settle(plant)
    server = ["ip", "netns", "exec", plant.scada, "timeout", "60", "iperf3", "-s1", "--forceflush"]
    with subprocess.Popen(server, stdout=subprocess.PIPE) as listening:
        listening.stdout.readline()
        run("ip", "netns", "exec", plant.plc, "timeout", "60", "iperf3", "-c", SCADA, "-n", "50M")


def test_hardening_denies_the_services_nothing_that_they_use(plant):
    assert plant.ohio.sh("cat /proc/sys/net/ipv6/conf/lan0/disable_ipv6") == "1"
    # Open vSwitch's socket has the buffer that the agent gives it through pidfd_getfd.
    assert f"rb{8 * 2**20}," in plant.ohio.sh("ss --packet --memory --all")
    log = plant.east.sh("journalctl --no-pager -u hipwan-agent -u hipwan-controller")
    assert not re.search("Traceback|not permitted|[Pp]ermission denied|Read-only", log), log


def test_a_users_switch_sends_a_token_under_its_unit(plant):
    ohio, options = plant.ohio, "--outside home0 --internal uplink"
    (plant.folder / "ohio/srv/key.json").write_bytes(
        encode(replace(KEY, holder=replace(KEY.holder, expires=2**32 - 1)))
    )
    ohio.sh("ip link add home0 type veth peer name home1 && hipwan-agent tokens install /srv/key.json")
    ohio.sh(f"sed -i.kept 's/TOKENS_OPTIONS=.*/TOKENS_OPTIONS=\"{options}\"/' /etc/default/hipwan-agent")
    ohio.sh("systemctl start hipwan-tokens")
    ohio.wait("hipwan-agent tokens status | grep 'running, 0 tokens'")
    ohio.sh("ip address add 198.18.9.2/24 dev uplink")
    ohio.sh("ip neighbour add 198.18.9.10 lladdr 02:00:00:00:00:01 dev uplink")
    ohio.sh("bash -c 'echo hello >/dev/udp/198.18.9.10/7000'")
    ohio.wait("hipwan-agent tokens status | grep 'running, 1 tokens'")
    assert "WARNING" not in ohio.sh("journalctl --no-pager -u hipwan-tokens")
    ohio.sh("systemctl stop hipwan-tokens && mv /etc/default/hipwan-agent.kept /etc/default/hipwan-agent")
    assert "the client key and the bridge" in ohio.sh("hipwan-agent tokens remove && ip link delete home0")
    settle(plant)


def test_a_killed_agent_is_restarted_and_no_ping_is_lost(plant):
    engine, agent = plant.ohio.sh(ENGINE), plant.ohio.main_pid("hipwan-agent")
    with no_ping_lost(plant):
        plant.ohio.sh(f"kill -KILL {agent}")
        wait_until(lambda: plant.ohio.main_pid("hipwan-agent") not in (0, agent), "a new agent", PATIENCE)
        plant.ohio.wait("hipwan-agent status")
        settle(plant)
    assert plant.ohio.sh(ENGINE) == engine


@pytest.mark.parametrize("daemon", ["ovs-vswitchd", "ovsdb-server"])
def test_open_vswitch_is_restarted_however_often_it_is_killed(plant, daemon):
    for name in ["TERM", *["KILL"] * 6]:
        old = wait_until(lambda: plant.ohio.main_pid(daemon), f"{daemon} to run", PATIENCE)
        plant.ohio.sh(f"kill -{name} {old}")
        plant.ohio.wait(f"""test $(systemctl show --value -p MainPID {daemon}) != {old}
            for unit in ovsdb-server ovs-vswitchd; do systemctl is-active $unit; done
            test -z "$(systemctl list-jobs --no-legend)" """)
    settle(plant)


def test_an_upgrade_loses_no_ping_and_keeps_data_and_settings(plant):
    east = plant.east
    east.sh("echo HIPWAN_AGENT_OPTIONS=--json >>/etc/default/hipwan-agent")
    kept = f"{SECRETS}; {ENGINE}; cat /etc/default/hipwan-agent /etc/default/hipwan-controller"
    before = east.sh(kept)
    pids = {east.main_pid(unit) for unit in ("hipwan-agent", "hipwan-controller")}
    with no_ping_lost(plant):
        east.apt("install /srv/next/*.deb")
        plant.ohio.apt("install /srv/next/hipwan-agent_*.deb")
        plant.ohio.wait("hipwan-agent status")
        settle(plant)
    assert east.sh("dpkg-query -W 'hipwan-*'").count("+next") == 2
    assert not {0, *pids} & {east.main_pid(unit) for unit in ("hipwan-agent", "hipwan-controller")}
    assert east.sh(kept) == before
    assert "--json" in east.sh(f"ps -o args= {east.main_pid('hipwan-agent')}")


def test_everything_comes_back_after_a_reboot(plant):
    for machine in (plant.east, plant.ohio):
        machine.halt()
        # These belong to the namespace, which unlike a real machine's kernel outlasts the reboot.
        for tap in re.findall(r"(?m)^(\S+): tap", run("ip", "-n", machine.network, "tuntap").stdout):
            run("ip", "-n", machine.network, "link", "delete", tap)
        machine.boot()
    settle(plant)


def test_removal_stops_everything_and_installing_again_resumes(plant):
    east = plant.east
    before = east.sh(SECRETS)
    east.sh("ovs-vsctl add-br other -- set bridge other datapath_type=netdev")
    east.apt("remove hipwan-agent hipwan-controller")
    assert east.sh("ovs-vsctl list-br") == "other"
    assert "hipwan" not in east.sh(
        "ip link show | grep -o '^[0-9]*: [^:]*'; ps -eo user,comm; ls /usr/lib /usr/bin"
    )
    east.apt("install /srv/next/*.deb")
    settle(plant)
    assert east.sh(SECRETS) == before


def test_root_can_restore_a_backup_for_the_controllers_user(plant):
    plant.east.sh("""
        hipwan backup /srv/backup
        systemctl stop hipwan-controller
        rm -r /var/lib/hipwan/*
        hipwan restore /srv/backup
        systemctl start hipwan-controller""")
    settle(plant)


def test_the_controller_moves_to_postgresql(plant):
    plant.east.apt("install postgresql")
    plant.east.sh("""
        runuser -u postgres -- sh -c 'createuser hipwan && createdb -O hipwan hipwan'
        systemctl stop hipwan-controller
        hipwan backup /var/lib/hipwan/moving && chown hipwan /var/lib/hipwan/moving
        sed -i '/^#HIPWAN_DATABASE.*host=/s/#//' /etc/default/hipwan-controller
        set -a; . /etc/default/hipwan-controller
        runuser -u hipwan -- hipwan restore --data /var/lib/hipwan /var/lib/hipwan/moving
        rm /var/lib/hipwan/hipwan.db*
        systemctl start hipwan-controller""")
    settle(plant)
    assert not plant.east.succeeds("test -e /var/lib/hipwan/hipwan.db")


def test_an_upgrade_does_not_start_what_was_disabled(plant):
    plant.ohio.sh("systemctl disable --now hipwan-agent")
    plant.ohio.apt("install --reinstall /srv/next/hipwan-agent_*.deb")
    assert not plant.ohio.succeeds("systemctl is-enabled hipwan-agent")
    assert not plant.ohio.main_pid("hipwan-agent")


def test_a_purge_keeps_the_ca_and_the_identity_and_says_so(plant):
    before = plant.east.sh(SECRETS)
    said = plant.east.apt("purge hipwan-agent hipwan-controller")
    assert "/var/lib/hipwan is kept" in said
    assert "/var/lib/hipwan-agent is kept" in said
    assert plant.east.sh(SECRETS) == before
    assert not plant.east.sh("find /etc /usr -name '*hipwan*'")
