"""`hipwan-agent enroll --key`, against a served controller."""

import json
import stat

import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
)

from hipwan_agent import main
from hipwan_hip import PrivateIdentity

RSA, P384 = rsa.generate_private_key(65537, 2048), ec.generate_private_key(ec.SECP384R1())
# What `openssl ecparam -genkey` puts before a key: the name of its curve.
PARAMETERS = b"-----BEGIN EC PARAMETERS-----\nBgUrgQQAIg==\n-----END EC PARAMETERS-----\n"


def pem(key, form=PrivateFormat.PKCS8, password=None):
    return key.private_bytes(
        Encoding.PEM, form, BestAvailableEncryption(password) if password else NoEncryption()
    )


def enroll(folder, token, key):
    (folder / "private.pem").write_bytes(key)
    arguments = ["--data", folder / "data", "enroll", "--json", "--key", folder / "private.pem", token]
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def token(shared):
    shared.apply("switches: {kept-rsa, kept-ec, kept-none}")
    return shared.token


@pytest.mark.parametrize(("name", "key", "before"), [("kept-rsa", RSA, b""), ("kept-ec", P384, PARAMETERS)])
def test_switch_keeps_its_hit(shared, token, tmp_path, name, key, before):
    hit, copy = str(PrivateIdentity(key).hit), tmp_path / "data/identity.pem"
    from_windows = pem(key).decode().replace("\n", "\r\n")
    forms = [before + pem(key, PrivateFormat.TraditionalOpenSSL), pem(key)]
    for form in (*forms, from_windows.encode("utf-8-sig"), from_windows.encode("utf-16")):
        assert json.loads(enroll(tmp_path, token(name), form).stdout) == {"name": name, "hit": hit}
        assert stat.S_IMODE(copy.stat().st_mode) == 0o600
        copy.chmod(0o644)
    assert shared.switch(name)["hit"] == hit

    other = enroll(tmp_path, token(name), PrivateIdentity.generate().to_pem())
    assert (other.exit_code, copy.read_bytes()) == (1, pem(key))
    assert f"already has the identity {hit}" in other.stderr


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        (pem(P384, password=b"secret"), "has a password"),
        (pem(RSA, PrivateFormat.TraditionalOpenSSL, b"secret"), "has a password"),
        (PrivateIdentity(RSA).public.to_pem(), "only the public half"),
        (pem(rsa.generate_private_key(65537, 1024)), "1024 bits is too weak"),
        (pem(ed25519.Ed25519PrivateKey.generate()), "a kind that HIP does not use"),
        (pem(ec.generate_private_key(ec.SECP521R1())), "a kind that HIP does not use"),
        (RSA.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption()), "no key in PEM form"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_key_is_refused_and_nothing_is_written(token, tmp_path, key, cause):
    result = enroll(tmp_path, token("kept-none"), key)
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr
    assert not (tmp_path / "data").exists()
