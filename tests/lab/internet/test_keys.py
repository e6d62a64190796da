"""What tunnels are keyed with, and when their keys are replaced."""

from hipwan_hip import EspCipher
from hipwan_lab import _rest
from tests.lab import wan
from tests.lab.internet.conftest import ADDRESSES
from tests.lab.running import PATIENCE
from tests.lab.traffic import Pings, WanCapture, reach, transfer
from tests.waiting import wait_until

SCADA = ADDRESSES["scada"]


def spi(lab, switch):
    return (lab.agent_status(switch) or {"tunnels": [{}]})["tunnels"][0].get("outbound_spi")


def await_new_keys(lab, *switches):
    before = {switch: spi(lab, switch) for switch in switches}
    wait_until(lambda: all(spi(lab, s) != old for s, old in before.items()), "new keys", PATIENCE)


def test_twenty_rekeys_under_load_lose_nothing_and_fragment_nothing(internet):
    is_emulated = internet.switch("ohio")["datapath"] == "kernel"
    internet.await_facts("ohio", cipher="aes-256-gcm", dh_group="p384", post_quantum=True)
    reach(internet, "plc", SCADA)
    with (
        WanCapture(internet) as capture,
        Pings(internet, "plc", SCADA, 50 if is_emulated else 1000) as pings,
    ):
        for _ in range(20):
            assert _rest.call(internet.lab, "POST", "switches/ohio/rekey")["rekeyed"] == ["east"]
        assert pings.lost() == []
    spis = {packet.payload[:4] for packet in wan.esp(capture, ports=(10500, 4500))}
    assert len(spis) >= 2 * 20
    kinds = {packet.kind for packet in wan.packets(capture, ports=(10500, 4500))}
    assert "UPDATE" in kinds
    assert "fragment" not in kinds


def test_keys_are_replaced_on_time_without_the_controller_and_across_its_restart(internet):
    internet.change(ohio={"rekey_interval": "5s"}, idaho={"rekey_interval": "5s"})
    with Pings(internet, "plc", ADDRESSES["hmi"]) as pings:
        pings.wait_for_answers()
        logged = {spoke: len(internet.log(spoke, "agent.log")) for spoke in ("ohio", "idaho")}

        def rekeyed_by_time(spoke):
            # The first rekey after a base exchange is that for ML-KEM.
            since_keyed = internet.log(spoke, "agent.log")[logged[spoke] :].rpartition(" keyed ")[2]
            return since_keyed.count("rekeyed") >= 2

        internet.kill("controller", "hipwan serve")
        try:
            wait_until(lambda: rekeyed_by_time("ohio"), "a rekey without the controller", PATIENCE)
        finally:
            internet.start_controller()
        internet.settle()
        await_new_keys(internet, "ohio", "idaho")
        assert pings.lost() == []


def test_keys_are_replaced_by_volume(internet):
    internet.change(texas={"rekey_volume": "1MB", "dh_groups": "p256"})
    internet.await_facts("texas", dh_group="p256", post_quantum=True)
    before = internet.facts_of("texas")["outbound_spi"]
    sent, arrived = transfer(internet, "pump", "scada", SCADA, 2)
    assert sent == arrived
    wait_until(lambda: internet.facts_of("texas")["outbound_spi"] != before, "a rekey", PATIENCE)


def test_the_intent_changes_cipher_and_group_with_no_loss(internet):
    groups = ("p521", "modp3072", "p256", "modp1536", "modp2048")
    with Pings(internet, "hmi", SCADA) as pings, internet.connection("idaho") as converse:
        for cipher, group in zip(EspCipher, groups, strict=True):
            internet.change(idaho={"ciphers": cipher, "dh_groups": group, "post_quantum": "require"})
            internet.await_facts("idaho", cipher=cipher, dh_group=group, post_quantum=True)
            converse()
        assert pings.lost() == []


def test_tunnels_that_cannot_be_made_raise_alarms_that_say_why(internet):
    def alarm(switch_a, switch_b):
        texts = (f"{each['switch']}: {each['message']}" for each in internet.alarms("tunnel"))
        return next((text for text in texts if switch_a in text[:40] and switch_b in text[:40]), None)

    direct = {"topology": "mesh", "ports": [{"switch": ["ohio", "texas"], "interface": "lan0", "vlan": 9}]}
    internet.change(
        networks={"direct": direct},
        east={"ciphers": ["aes-256-gcm", "aes-128-gcm"], "detection": "3s"},
        idaho={"ciphers": "chacha20-poly1305", "detection": "3s"},
    )
    wait_until(lambda: alarm("idaho", "east") and alarm("ohio", "texas"), "both alarms", PATIENCE)
    assert "offers aes-256-gcm, aes-128-gcm and this host allows chacha20-poly1305" in alarm("idaho", "east")
    wait_until(lambda: spi(internet, "idaho") is None, "the spoke to drop its keys", PATIENCE)
    wait_until(
        lambda: not internet.facts_of("east", "idaho")["outbound_spi"], "the hub to drop its", PATIENCE
    )
    # The advice names a hub whose tunnels are up, and follows a change in them only once they have settled.
    wait_until(
        lambda: all(words in (alarm("ohio", "texas") or "") for words in ("NAT", "hub", "east")),
        "the alarm to blame NAT and suggest hub east",
        PATIENCE,
    )

    internet.change()
    wait_until(lambda: not internet.alarms("tunnel"), "the alarms to clear", PATIENCE)
