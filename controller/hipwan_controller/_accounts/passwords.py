"""What makes a password, and how one is kept. The rules follow NIST SP 800-63B: length, not punctuation."""

import re
import string
import threading
import unicodedata

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from hipwan_controller._refusals import WeakPasswordError

_SHORTEST = 12
_LONGEST = 256
_FEWEST_UNOBVIOUS = 8
_FEWEST_DIFFERENT = 5
_OBVIOUS_WORDS = (
    "password",
    "passw0rd",
    "hipwan",
    "administrator",
    "admin",
    "changeme",
    "letmein",
    "welcome",
)
_RUNS = (string.digits * 3, string.ascii_lowercase, "qwertyuiopasdfghjklzxcvbnm", "1q2w3e4r5t6y7u8i9o0p")

_hasher = PasswordHasher()
# Each hash takes 64 MiB, and strangers can ask for one.
_one_hash_at_a_time = threading.Lock()


def check_strength(password: str, user: str) -> None:
    password = _normal(password).casefold()
    if not _SHORTEST <= len(password) <= _LONGEST:
        raise WeakPasswordError(f"a password needs {_SHORTEST} to {_LONGEST} characters; try a few words")
    if not password.isprintable():
        raise WeakPasswordError(
            "the password holds a control character, which no login form takes; remove it"
        )
    words = (*_OBVIOUS_WORDS, user) if len(user) > 2 else _OBVIOUS_WORDS
    rest = re.sub("|".join(map(re.escape, words)), "", password)
    is_run = any(rest in run or rest in run[::-1] for run in _RUNS)
    if len(rest) < _FEWEST_UNOBVIOUS or len(set(rest)) < _FEWEST_DIFFERENT or is_run:
        raise WeakPasswordError(
            "the password is mostly the user's name, a usual word, a repetition or a run of keys; "
            "try a few unrelated words"
        )


def hash_password(password: str) -> str:
    with _one_hash_at_a_time:
        return _hasher.hash(_encoded(password))


def is_password(password: str, stored: str | None) -> bool:
    if stored is None:
        # Take as long as for a real user, so that the delay does not tell which names exist.
        hash_password(password)
        return False
    with _one_hash_at_a_time:
        try:
            return _hasher.verify(stored, _encoded(password))
        except VerificationError:
            return False


def _normal(password: str) -> str:
    """Keyboards differ in how they compose an accent, and pasting brings spaces along."""
    return unicodedata.normalize("NFKC", password).strip()


def _encoded(password: str) -> bytes:
    return _normal(password).encode(errors="surrogatepass")
