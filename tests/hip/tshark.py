"""Real tshark with our dissector, and what it makes of each frame."""

import os
import shutil
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

DISSECTOR = Path(__file__).parents[2] / "hip/wireshark/hipv2.lua"
TSHARK = os.environ.get("HIPWAN_TEST_TSHARK", "tshark")

_PCAP_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 18, 1)


class Snapped(bytes):
    """The start of a frame, as a capture with a snapshot length keeps it."""

    def __new__(cls, frame, kept):
        snapped = super().__new__(cls, frame[:kept])
        snapped.on_wire = len(frame)
        return snapped


@dataclass
class Decoded:
    tree: ElementTree.Element

    @property
    def protocols(self):
        return [each.get("name") for each in self.tree.iter("proto")]

    def _each(self, name, attribute):
        return [each.get(attribute) for each in self.tree.iter("field") if each.get("name") == name]

    def texts(self, name):
        return self._each(f"hipv2.{name}", "show")

    def numbers(self, name):
        # Wireshark 4.0 shows a flag as a digit, and later versions as a word.
        return [int({"True": "1", "False": "0"}.get(each, each), 0) for each in self.texts(name)]

    def octets(self, name):
        return [bytes.fromhex(each) for each in self._each(f"hipv2.{name}", "value")]

    def names(self, name):
        """The `P-384` of each `Group: P-384 (8)`."""
        return [
            each.rpartition(": ")[2].rpartition(" (")[0] for each in self._each(f"hipv2.{name}", "showname")
        ]

    @property
    def warnings(self):
        """Every dissector's expert items, Lua errors among them, as (filter name, message)."""
        experts = (each for each in self.tree.iter("field") if each.get("name") == "_ws.expert")
        return [(each[0].get("name"), each[0].get("showname")) for each in experts]


def run(frames, *options):
    """tshark's output for these Ethernet frames, or for the capture at this path."""
    assert shutil.which(TSHARK), "tshark is not installed; run `sudo make setup`"
    with tempfile.TemporaryDirectory() as folder:
        # For root, tshark may ignore a script without a word.
        as_user = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}
        Path(folder).chmod(0o755)
        script = Path(shutil.copy(DISSECTOR, folder))
        script.chmod(0o644)
        capture = Path(folder, "capture.pcap")
        capture.write_bytes(frames.read_bytes() if isinstance(frames, Path) else _pcap(frames))
        capture.chmod(0o644)
        done = subprocess.run(
            [TSHARK, "-n", "-X", f"lua_script:{script}", "-r", capture, *options],
            env={"PATH": os.environ["PATH"], "HOME": folder},
            cwd=folder,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=120,
            check=False,
            **as_user,
        )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def decode(frames, *options):
    return [Decoded(each) for each in ElementTree.fromstring(run(frames, "-T", "pdml", *options))]


def info_column(frames, *options):
    summaries = ElementTree.fromstring(run(frames, "-T", "psml", *options))
    return [each[-1].text for each in summaries.iter("packet")]


def _pcap(frames):
    lengths = (struct.pack("<8xII", len(each), getattr(each, "on_wire", len(each))) for each in frames)
    return _PCAP_HEADER + b"".join(record + frame for record, frame in zip(lengths, frames, strict=True))
