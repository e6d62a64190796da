import asyncio
import json
from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hipwan_channel import (
    AgentMessage,
    ChannelError,
    ClientKey,
    Commit,
    Connection,
    ControllerMessage,
    EnrolmentToken,
    InstallSa,
    KeyHolder,
    Keying,
    PortRange,
    Service,
    TokenGateway,
    decode,
    encode,
)

NAMES = st.from_regex(r"[a-z][a-z0-9-]{0,8}", fullmatch=True)
PORTS, WORDS = st.integers(0, 2**16 - 1), st.integers(0, 2**32 - 1)
# These types check their values, so not just any will do.
st.register_type_strategy(PortRange, st.tuples(PORTS, PORTS).map(lambda ends: PortRange(*sorted(ends))))
st.register_type_strategy(
    KeyHolder, st.builds(KeyHolder, user=WORDS, expires=WORDS, serial=st.binary(min_size=8, max_size=8))
)
st.register_type_strategy(
    Service,
    st.builds(
        Service,
        name=NAMES,
        gateway=NAMES,
        addresses=st.lists(st.ip_addresses().map(ip_network), min_size=1, max_size=3).map(tuple),
        protocols=st.sampled_from([(6,), (17,), (6, 17)]),
        ports=...,
    ),
)
# A gateway's plan lies so deep in a message that it would seldom be drawn, and a key is in none.
MESSAGES = st.one_of(
    *map(st.from_type, get_args(AgentMessage | ControllerMessage | TokenGateway | ClientKey))
)
JSON = st.recursive(st.none() | st.booleans() | st.integers() | st.text(max_size=8), st.lists, max_leaves=3)
QUICK = settings(derandomize=True, deadline=None, max_examples=200)
INSTALL = InstallSa(
    peer=IPv6Address("2001:22::1"),
    inbound=True,
    spi=300,
    suite=13,
    encryption_key=b"secret key",
    authentication_key=b"",
    address=IPv4Address("192.0.2.1"),
    port=10500,
)


@QUICK
@given(MESSAGES)
def test_every_message_comes_back_equal_and_on_one_line(message):
    assert decode(type(message), encode(message)) == message
    assert b"\n" not in encode(message)


@QUICK
@given(MESSAGES, st.data())
def test_a_field_of_the_wrong_shape_raises_one_error_type(message, data):
    fields = json.loads(encode(message))
    fields[data.draw(st.sampled_from(sorted(fields)))] = data.draw(JSON)
    try:
        read = decode(type(message), json.dumps(fields).encode())
    except ChannelError:
        return
    assert decode(type(message), encode(read)) == read


@pytest.mark.parametrize("data", [b"", b"[]", b"{}", b'{"revision":true}', b'{"revision":"1"}', b"[" * 10**5])
def test_nonsense_is_refused(data):
    with pytest.raises(ChannelError):
        decode(Commit, data)


def receive(data):
    async def read():
        reader = asyncio.StreamReader()
        reader.feed_data(data)
        reader.feed_eof()
        return await Connection(reader, None).from_controller()

    return asyncio.run(read())


def test_messages_and_fields_of_a_later_release_are_passed_over():
    assert receive(b'{"type":"Novelty"}\n{"type":"Commit","revision":4,"mood":"fine"}\n') == Commit(
        revision=4
    )


def test_half_a_message_is_a_closed_connection():
    with pytest.raises(ChannelError, match="closed"):
        receive(encode(Commit(revision=4)))


def test_keys_stay_out_of_logs():
    assert "secret" not in repr(Keying(epoch=1, orders=(INSTALL,)))


def test_a_token_survives_line_wrapping_and_no_damage_goes_unnoticed():
    token = EnrolmentToken(
        hosts=("controller.example.net",), web_port=8443, ca_sha256=bytes(32), secret="s3cr3t"
    )
    text = token.format()
    assert EnrolmentToken.parse(f" {text[:70]}\r\n{text[70:]}\n") == token
    for position in range(len(text) - 1):
        with pytest.raises(ChannelError):
            EnrolmentToken.parse(text[:position] + text[position + 1 :])
