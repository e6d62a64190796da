"""Runs the feed's Makefile against a stand-in for OpenWrt's build system. As a program, it takes a folder.

The stand-in has only the names that the Makefile uses. Like the real one, it ships bytecode and no source.
"""

import compileall
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "packaging/openwrt/hipwan-agent"
SITE = "usr/lib/python3.11/site-packages"

_RULES = f"""
INCLUDE_DIR := $(TOPDIR)
PKG_BUILD_DIR := $(TOPDIR)/build
PKG_INSTALL_DIR := $(TOPDIR)/install
PYTHON3_PKG_DIR := /{SITE}
CP := cp -fpR
FIND := find
INSTALL_DIR := install -d -m0755
INSTALL_BIN := install -m0755
INSTALL_DATA := install -m0644
INSTALL_CONF := install -m0600
Py3Package :=
BuildPackage :=

stage:
\t$(Build/Prepare)
\t$(Build/Compile)
\t$(CP) $(PKG_INSTALL_DIR)/. $(ROOT)
\t$(call Py3Package/hipwan-agent/install,$(ROOT))

show:
\t$(info $(Package/hipwan-agent$(PART)))
"""


def _make(*words):
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        (top / "rules.mk").write_text(_RULES)
        for name in ("package.mk", "feeds/packages/lang/python/python3-package.mk"):
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).touch()
        # `scripts/feeds install` links a package into the tree.
        (top / "link").symlink_to(PACKAGE)
        command = ["env", "-u", "MAKEFLAGS", "make", "-s", "--no-print-directory", "-C", top / "link"]
        return subprocess.check_output([*command, f"TOPDIR={top}", *words], text=True)


def definition(part=""):
    """What the Makefile defines as the package, or as a part of it such as `/prerm`."""
    return _make("show", f"PART={part}")


def stage(root):
    _make("stage", f"ROOT={root}")
    assert compileall.compile_dir(root, quiet=1, legacy=True)
    for source in root.rglob("*.py"):
        source.unlink()


if __name__ == "__main__":
    stage(Path(sys.argv[1]).absolute())
