"""The structures of <linux/xfrm.h>, as lists of pyroute2 fields.

pyroute2 packs fields one by one and aligns nothing, so padding is spelled out. Numbers are in the
machine's byte order unless the header says `__be`. No field is as wide as a pointer or a long, so ABIs
differ in one way only: i386 aligns a 64-bit number to four bytes, and all others to eight.
"""

import struct

Fields = tuple[tuple[str, str], ...]

U64_ALIGNMENT = struct.calcsize("@BQ") - 8

ADDRESS_SIZE = 16
_ADDRESS = f"{ADDRESS_SIZE}s"


def _member(name: str, fields: Fields) -> Fields:
    return tuple((f"{name}.{inner}", form) for inner, form in fields)


def _each(form: str, names: str) -> Fields:
    return tuple((name, form) for name in names.split())


def _padding(size: int) -> Fields:
    return (("__pad", f"{size}x"),) if size else ()


def _padded(fields: Fields, alignment: int) -> Fields:
    return (*fields, *_padding(-sum(struct.calcsize(form) for _, form in fields) % alignment))


_SELECTOR = (
    *_each(_ADDRESS, "daddr saddr"),
    *_each(">H", "dport dport_mask sport sport_mask"),
    ("family", "=H"),
    *_each("B", "prefixlen_d prefixlen_s proto"),
    *_padding(3),
    ("ifindex", "=i"),
    ("user", "=I"),
)
_ID = (("daddr", _ADDRESS), ("spi", ">I"), ("proto", "B"), *_padding(3))
_LIFETIME_CFG = (
    *_each("=Q", "soft_byte_limit hard_byte_limit soft_packet_limit hard_packet_limit"),
    *_each("=Q", "soft_add_expires_seconds hard_add_expires_seconds"),
    *_each("=Q", "soft_use_expires_seconds hard_use_expires_seconds"),
)
_LIFETIME_CUR = _each("=Q", "bytes packets add_time use_time")
_STATS = _each("=I", "replay_window replay integrity_failed")


def usersa_info(u64_alignment: int) -> Fields:
    fields = (
        *_member("sel", _SELECTOR),
        *_member("id", _ID),
        ("saddr", _ADDRESS),
        *_member("lft", _LIFETIME_CFG),
        *_member("curlft", _LIFETIME_CUR),
        *_member("stats", _STATS),
        *_each("=I", "seq reqid"),
        ("family", "=H"),
        *_each("B", "mode replay_window flags"),
    )
    return _padded(fields, u64_alignment)


def userpolicy_info(u64_alignment: int) -> Fields:
    fields = (
        *_member("sel", _SELECTOR),
        *_member("lft", _LIFETIME_CFG),
        *_member("curlft", _LIFETIME_CUR),
        *_each("=I", "priority index"),
        *_each("B", "dir action flags share"),
    )
    return _padded(fields, u64_alignment)


USERSA_ID = (("daddr", _ADDRESS), ("spi", ">I"), ("family", "=H"), ("proto", "B"), *_padding(1))
USERPOLICY_ID = (*_member("sel", _SELECTOR), ("index", "=I"), ("dir", "B"), *_padding(3))
USER_TMPL = (
    *_member("id", _ID),
    ("family", "=H"),
    *_padding(2),
    ("saddr", _ADDRESS),
    ("reqid", "=I"),
    *_each("B", "mode share optional"),
    *_padding(1),
    *_each("=I", "aalgos ealgos calgos"),
)
ENCAP_TMPL = (
    ("encap_type", "=H"),
    *_each(">H", "encap_sport encap_dport"),
    *_padding(2),
    ("encap_oa", _ADDRESS),
)
USER_MAPPING = (
    *_member("id", USERSA_ID),
    ("reqid", "=I"),
    *_each(_ADDRESS, "old_saddr new_saddr"),
    *_each(">H", "old_sport new_sport"),
)
# The key follows each of these three.
ALGO = (("alg_name", "64s"), ("alg_key_len", "=I"))
ALGO_AUTH = (*ALGO, ("alg_trunc_len", "=I"))
ALGO_AEAD = (*ALGO, ("alg_icv_len", "=I"))
# The bitmap may follow. Without it, the kernel starts from an empty one.
REPLAY_STATE_ESN = _each("=I", "bmp_len oseq seq oseq_hi seq_hi replay_window")
