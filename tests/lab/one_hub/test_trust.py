"""Only an enrolled switch gets in, and only as itself."""

import shutil
import signal
import socket
import ssl
from dataclasses import replace

import pytest

from hipwan_channel import VERSION, Datapath, EnrolmentToken, Hello, encode
from hipwan_lab._error import LabError
from tests.lab.running import DEMO, PATIENCE
from tests.lab.traffic import reach
from tests.serving import Device, Served
from tests.waiting import wait_until


@pytest.fixture
def spare(lab):
    """A switch that is in the intent, and has no hardware yet."""
    lab.apply(DEMO.read_text().replace("  texas:\n", "  texas:\n  spare:\n"))
    yield "spare"
    lab.apply(DEMO.read_text())


def enrol(lab, folder, token):
    return lab.run("texas", "hipwan-agent", "--data", folder, "enroll", token)


def test_a_token_lets_one_switch_in_and_no_other(lab, spare, tmp_path):
    token = lab.hipwan("token", spare).stdout.strip()
    wrong = replace(EnrolmentToken.parse(token), secret="x" * 32).format()
    with pytest.raises(LabError, match=r"refused: .*token"):
        enrol(lab, tmp_path / "first", wrong)
    assert lab.switch(spare)["hit"] is None

    answer = enrol(lab, tmp_path / "first", token)
    assert lab.switch(spare)["hit"] in answer
    assert enrol(lab, tmp_path / "first", token) == answer
    with pytest.raises(LabError, match=r"refused: .*used"):
        enrol(lab, tmp_path / "second", token)
    assert lab.switch(spare)["hit"] in answer
    assert not (tmp_path / "second/enrolment.json").exists()
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "first").iterdir()} == {0o600}


def test_a_switch_sends_its_token_only_to_the_controller_that_it_pins(lab, tmp_path):
    host = lab.address("controller")
    token = EnrolmentToken(hosts=(host,), web_port=8443, ca_sha256=bytes(32), secret="secret")
    with pytest.raises(LabError, match="not the controller that issued this token"):
        enrol(lab, tmp_path, token.format())
    with pytest.raises(LabError, match="cut short or mistyped"):
        enrol(lab, tmp_path, token.format()[:-6])
    with pytest.raises(LabError, match='enrolled as "texas" at another controller'):
        lab.run("texas", "hipwan-agent", "enroll", token.format())


def datapath_id(lab, switch):
    return lab.run(switch, "ovs-vsctl", "get", "Bridge", "hipwan0", "datapath_id").strip()


def signal_agent(lab, switch, number):
    for pid, line in lab.lab.processes(switch).items():
        if "hipwan-agent run" in line:
            lab.lab.kill(pid, number)


def test_a_bridge_with_another_switchs_datapath_id_is_refused(lab):
    own, stolen = datapath_id(lab, "texas"), datapath_id(lab, "east")
    logged = len(lab.log("controller", "controller.log"))
    # It would put the ID right before Open vSwitch had called with it.
    signal_agent(lab, "texas", signal.SIGSTOP)
    try:
        lab.run("texas", "ovs-vsctl", "set", "Bridge", "hipwan0", f"other_config:datapath-id={stolen}")
        lab.run("texas", "ovs-ofctl", "del-flows", "hipwan0")
        refusal = f"texas: refused: datapath ID {stolen.strip(chr(34))} is not its own"
        wait_until(lambda: refusal in lab.log("controller", "controller.log")[logged:], "a refusal", PATIENCE)
        assert lab.planned_flows("texas") == []
        reach(lab, "plc", "198.18.0.2")
    finally:
        lab.run("texas", "ovs-vsctl", "set", "Bridge", "hipwan0", f"other_config:datapath-id={own}")
        signal_agent(lab, "texas", signal.SIGCONT)
    reach(lab, "hmi", "198.18.0.2")


def first_answer(lab, port, keys=None, greeting=b""):
    """Call one of the controller's listeners from texas, and return what it says before it hangs up."""
    tls = ssl.create_default_context(cafile=lab.lab.credentials()["HIPWAN_CA"])
    if keys:
        tls.load_cert_chain(keys / "certificate.pem", keys / "tls-key.pem")
    with lab.inside("texas"):
        plain = socket.create_connection((lab.address("controller"), port), PATIENCE)
    try:
        with tls.wrap_socket(plain, server_hostname=lab.address("controller")) as connection:
            connection.sendall(greeting)
            return connection.recv(4096)
    except (ssl.SSLError, ConnectionError):
        return b""


def hello_as(lab, switch):
    hit, number = lab.switch(switch)["hit"], int(datapath_id(lab, switch).strip('"'), 16)
    fields = {"software": "0", "datapath": Datapath.USERSPACE, "address": lab.address("texas")}
    return encode(Hello(version=VERSION, hit=hit, datapath_id=number, **fields)) + b"\n"


def test_an_agent_that_claims_to_be_another_switch_is_refused(lab):
    answer = first_answer(lab, 6654, lab.lab.disk("texas") / "data", hello_as(lab, "east"))
    assert b"Refusal" in answer
    assert lab.switch("east")["address"] == lab.address("east")


@pytest.mark.parametrize("port", [6653, 6654])
def test_both_listeners_want_a_certificate(lab, port):
    greeting = hello_as(lab, "east") if port == 6654 else b""
    assert first_answer(lab, port, lab.lab.disk("texas") / "data", greeting) != b""
    assert first_answer(lab, port, None, greeting) == b""


def test_a_certificate_that_the_store_does_not_know_is_refused(lab, tmp_path):
    """The CA's own signature is not enough: this one is issued by a copy of the controller."""
    copy = Served(tmp_path)
    shutil.copytree(lab.lab.disk("controller") / "data", copy.data)
    with copy:
        copy.apply("switches: {stranger: }")
        reply = copy.enrol("stranger", device := Device())
        device.tls(reply, copy.data)
    for name in ("certificate.pem", "tls-key.pem"):
        shutil.copy(tmp_path / "stranger.pem", tmp_path / name)
    assert first_answer(lab, 6653, tmp_path) == b""
    assert b"no enrolment" in first_answer(lab, 6654, tmp_path, hello_as(lab, "texas"))
