"""Keeps the running agent's memory small, for routers. Call `reduce` before importing the rest of it."""

import ctypes
import importlib.util
import sys
from contextlib import suppress

_M_ARENA_MAX = -8


def reduce() -> None:
    _open_bare("pyroute2")
    _share_one_heap()


def _open_bare(package: str) -> None:
    """Let a package's modules be imported without its `__init__`.

    That of pyroute2 imports all that it offers, SQLite and a Plan 9 server included, which takes 4.5 MB.
    """
    spec = importlib.util.find_spec(package)
    if package in sys.modules or spec is None or spec.loader is None:
        return
    module, loader = importlib.util.module_from_spec(spec), spec.loader

    def complete(name: str) -> object:
        """Should anything ask the package itself for a class, it is loaded whole after all."""
        if not name[:1].isupper():
            raise AttributeError(name)
        del vars(module)["__getattr__"]
        loader.exec_module(module)
        return getattr(module, name)

    vars(module)["__getattr__"] = complete
    sys.modules[package] = module


def _share_one_heap() -> None:
    """glibc would give each thread a heap of its own, each as large as it ever had to be."""
    # Other C libraries have no such setting, and need none.
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
