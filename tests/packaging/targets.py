"""The processors that routers have, and clang with Linux's headers for each. Nothing is run on them."""

import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Target:
    triple: str
    debian: str
    machine: str
    """As `uname -m` prints it."""
    order: str
    u64_alignment: int = 8

    def __str__(self):
        return self.debian

    def compile(self, source):
        """Return the object file."""
        headers = Path("/usr", self.triple, "include")
        assert (headers / "linux").is_dir(), (
            f"install linux-libc-dev-{self.debian}-cross, as `make setup` does"
        )
        command = [
            "clang",
            f"--target={self.triple}",
            "-nostdlibinc",
            f"-I{headers}",
            "-c",
            "-xc",
            "-o-",
            "-",
        ]
        compiled = subprocess.run(command, input=source.encode(), capture_output=True)
        assert compiled.returncode == 0, compiled.stderr.decode()
        return compiled.stdout


TARGETS = [
    Target("i686-linux-gnu", "i386", "i686", "<", u64_alignment=4),
    Target("arm-linux-gnueabihf", "armhf", "armv7l", "<"),
    Target("aarch64-linux-gnu", "arm64", "aarch64", "<"),
    Target("mips-linux-gnu", "mips", "mips", ">"),
    Target("mipsel-linux-gnu", "mipsel", "mips", "<"),
    Target("powerpc-linux-gnu", "powerpc", "ppc", ">"),
    Target("s390x-linux-gnu", "s390x", "s390x", ">"),
]


def static_assertions(claims):
    return "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
