"""The `tokens:` section of a network file, and the plans that it makes."""

from dataclasses import replace

import pytest

from hipwan_channel import Datapath, announced_in
from hipwan_controller._changes.wording import describe
from hipwan_controller._token_plan import as_announced, missing_users
from hipwan_controller.intent import IntentError
from tests.planning.intents import EVERY_SERVICE, desired_of, enrolment, intent_of, planner_of


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("{east: {outside", "{esat: {outside", 'switch "esat" is not defined; did you mean "east"?'),
        ("ohio: {outside: eth1", "ohio: {outside: eth2", "are the same interface"),
        ("ohio: {outside: eth1", "ohio: {outside: lan0", 'is in network "plant"'),
        ("ohio: {outside: eth1,", "ohio: {", '"outside" is missing'),
        ("voice: {gateway: east", "voice: {gateway: west", 'gateway "west" is not defined'),
        ("web: {gateway: east", "web: {gateway: ohio", "an address has one gateway"),
        ("address: 198.18.8.1,", "address: any,", "would send their tokens everywhere"),
        ("address: 198.18.8.1,", "address: 0.0.0.0/0,", "would send their tokens everywhere"),
        ("address: 198.18.8.1,", "address: ,", '"address" is missing'),
        ("address: 198.18.8.1,", "address: 198.18.8.1/24,", "has host bits set"),
        ("protocol: udp", "protocol: icmp", "only tcp and udp"),
        ("protocol: udp", "protocol: both", 'did you mean "[tcp, udp]"?'),
        ("protocol: udp", "port: 53", '"port" needs a protocol'),
        ("protocol: udp", "protocol: udp, port: 10501", "where tokens go"),
        ("protocol: udp", "protocol: udp, port: 80,443", 'unknown key "443"; if it belongs to the value'),
        ("address: 198.18.8.1,", "address: 198.18.8.1,2001:db8::1,", "write a list"),
        ("users: bob", "users: Bob Smith", "cannot be a user"),
        ("users: bob", "user: bob", 'did you mean "users"?'),
        ("    voice:", "    Web:", "only in case"),
        ("tokens:", "tokens:\n  key_lifetime: 12", "a time with its unit"),
    ],
)
def test_a_fault_is_named_with_its_remedy(old, new, complaint):
    assert old in EVERY_SERVICE
    with pytest.raises(IntentError) as refusal:
        intent_of(EVERY_SERVICE.replace(old, new))
    assert complaint in str(refusal.value)


@pytest.mark.parametrize("address", ["[]", "anny", "server.example.net"])
def test_a_bad_address_is_not_told_to_be_any_which_a_service_refuses(address):
    with pytest.raises(IntentError, match="address") as refusal:
        intent_of(EVERY_SERVICE.replace("address: 198.18.8.1,", f"address: {address},"))
    assert '"any"' not in str(refusal.value)


def test_a_misspelt_gateway_is_one_fault():
    with pytest.raises(IntentError) as refusal:
        intent_of(EVERY_SERVICE.replace("web: {gateway: east", "web: {gateway: esat"))
    assert "an address has one gateway" not in str(refusal.value)


def test_each_service_reads_back_from_its_record():
    services = [as_announced(each) for each in intent_of(EVERY_SERVICE).tokens.services.values()]
    assert [announced_in(service.record) for service in services] == services
    assert services[1].record == (
        "v=hipwan1 service=web gateway=east address=198.18.9.10,2001:db8:9::10 "
        "protocol=tcp port=443,8000-8010"
    )


def test_a_gateway_gets_its_own_services_and_a_secret_that_goes_with_its_identity():
    def gateway(desired, name):
        return planner_of(desired).plan(name, Datapath.KERNEL).wiring.tokens

    desired = desired_of(EVERY_SERVICE)
    east, ohio = gateway(desired, "east"), gateway(desired, "ohio")
    assert {p.service.name: p.users for p in east.permits} == {
        "all": (2,),
        "both": (),
        "voice": (3,),
        "web": (3,),
    }
    assert (ohio.permits, ohio.users) == ((), ())
    replaced = gateway(replace(desired, enrolments={**desired.enrolments, "east": enrolment(9)}), "east")
    assert len({east.secret, ohio.secret, replaced.secret, desired.key_book.secret}) == 4
    assert ['names "nobody"' in warning for warning in missing_users(desired)] == [True]


def test_a_plan_says_what_opens_and_who_is_cut_off():
    after = (
        EVERY_SERVICE.replace("users: [alice]", "users: [bob]")
        .replace("0-1023", "22")
        .replace("voice", "talk")
    )
    assert describe(intent_of(EVERY_SERVICE), intent_of(after)) == [
        "Let bob reach service all.",
        "Cut alice off from service all.",
        "Protect service both, 198.18.8.2 tcp, udp port 22 behind east, "
        "in place of 198.18.8.2 tcp, udp port 0-1023 behind east.",
        "Protect service talk, 198.18.8.1 udp all ports behind east.",
        "Let bob and nobody reach service talk.",
        "Stop protecting service voice, 198.18.8.1 udp all ports behind east; "
        "anyone may reach what no other service covers.",
    ]
