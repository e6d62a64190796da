"""What a network file says about ciphers, groups, rekeying and keepalives."""

from dataclasses import replace

import pytest

from hipwan_controller._changes.wording import describe
from hipwan_controller._store.revisions import _STORED_INTENT
from hipwan_controller.intent import IntentError, Switch, parse_intent, read_document

EVERY_KEY = (
    "ciphers: [chacha20-poly1305, aes-128-gcm], dh_groups: p256, identities: [rsa, p384], "
    "post_quantum: off, rekey_interval: 10min, rekey_volume: 1.5GB, keepalive: 5s"
)


def with_keys(keys, defaults=""):
    text = f"defaults: {{{defaults}}}\nswitches:\n  ohio: {{{keys}}}\n"
    return parse_intent(read_document(text.encode(), "plant.yaml"))


@pytest.mark.parametrize(
    ("keys", "field", "value"),
    [
        ("ciphers: AES-128-GCM", "ciphers", ("aes-128-gcm",)),
        ("ciphers: [aes128_cbc, aes-256-gcm, AES-128-CBC]", "ciphers", ("aes-128-cbc", "aes-256-gcm")),
        ("dh_groups: 'MODP 3072, P-256'", "dh_groups", ("modp3072", "p256")),
        ("identities: [RSA, p384]", "identities", ("p384", "rsa")),
        ("post_quantum: Require", "post_quantum", "require"),
        ("post_quantum: off", "post_quantum", "off"),
        ("post_quantum: false", "post_quantum", "off"),
        ("rekey_interval: 5s", "rekey_interval_s", 5),
        ("rekey_interval: 7 Days", "rekey_interval_s", 604_800),
        ("rekey_volume: 1mb", "rekey_volume", 10**6),
        ("rekey_volume: 1.5 GiB", "rekey_volume", 3 << 29),
        ("rekey_volume: 2Tbytes", "rekey_volume", 2 * 10**12),
        ("keepalive: 1.5s", "keepalive_ms", 1500),
    ],
)
def test_key_is_read_from_a_switch_or_from_the_defaults(keys, field, value):
    expected = replace(Switch(name="ohio"), **{field: value})
    assert with_keys(keys).switches["ohio"] == with_keys("", keys).switches["ohio"] == expected


def test_switch_takes_back_what_the_defaults_ruled_out():
    assert with_keys("ciphers: Any", "ciphers: aes-256-gcm").switches["ohio"] == Switch(name="ohio")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("ciphers: aes-256-gmc", '"ciphers" cannot have "aes-256-gmc"; did you mean "aes-256-gcm"?'),
        ("ciphers: [3des]", 'use "aes-256-gcm", "aes-128-gcm", "chacha20-poly1305", '),
        ("ciphers: null", "no frame crosses the WAN unencrypted"),
        ("ciphers: None", "no frame crosses the WAN unencrypted"),
        ("ciphers: [aes-256-gcm, null]", "no frame crosses the WAN unencrypted"),
        ("ciphers: 'aes-256-gcm, null-sha256'", "no frame crosses the WAN unencrypted"),
        ("ciphers: []", 'name at least one, or write "any"'),
        ("ciphers: [any, aes-256-gcm]", "keep one form"),
        ("cipher: aes-256-gcm", 'did you mean "ciphers"?'),
        ("dh_groups: {p256: true}", "a single value or a list"),
        ("dh_groups: modp1024", '"dh_groups" cannot have "modp1024"'),
        ("identities: ed25519", 'use "p384", "p256" or "rsa"'),
        ("post_quantum: true", 'use "off", "prefer" or "require"'),
        ("post_quantum: required", 'did you mean "require"?'),
        ("rekey_interval: 3600", "a time with its unit"),
        ("rekey_interval: 8d", "from 5s to 7d"),
        ("rekey_volume: 256Gb", "cannot be taken for bits"),
        ("rekey_volume: 256G", "cannot be taken for bits"),
        ("rekey_volume: 999kB", "from 1MB to 100TB"),
        ("keepalive: 0s", "from 1s to 120s"),
    ],
)
def test_bad_value_is_refused_with_its_line_and_a_remedy(keys, message):
    with pytest.raises(IntentError) as refusal:
        with_keys(keys)
    [problem] = refusal.value.problems
    assert (problem.line, message in problem.message) == (3, True), problem


def test_keys_survive_the_store():
    intent = with_keys(EVERY_KEY)
    assert _STORED_INTENT.validate_json(_STORED_INTENT.dump_json(intent, warnings="error")) == intent


def test_plan_words_a_change_as_the_file_would():
    assert describe(with_keys(""), with_keys(EVERY_KEY)) == [
        "Change ciphers from any to [chacha20-poly1305, aes-128-gcm] on ohio.",
        "Change dh_groups from any to [p256] on ohio.",
        "Change identities from any to [p384, rsa] on ohio.",
        "Change post_quantum from prefer to off on ohio.",
        "Change rekey_interval from 1h to 10min on ohio.",
        "Change rekey_volume from 256GB to 1500MB on ohio.",
        "Change keepalive from 20s to 5s on ohio.",
    ]
