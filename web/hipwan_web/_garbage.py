"""When the controller's process looks for garbage among its old objects.

With a thousand switches that stops every thread for most of a second, and Python would do it whenever the
process is busiest.
"""

import gc
import sys
import threading
import time
from typing import NoReturn

_YOUNG, _MIDDLE, _NEVER = 10_000, 3, 1 << 30
_INTERVAL = 60.0
_QUIET_CORES = 0.3
_GROWTH_IF_QUIET, _GROWTH_AT_MOST = 1.25, 3.0


def collect_when_quiet() -> None:
    """Call it once the modules are loaded."""
    gc.freeze()
    gc.set_threshold(_YOUNG, _MIDDLE, _NEVER)
    threading.Thread(target=_keep_collecting, name="garbage", daemon=True).start()


def is_due(growth: float, cores: float) -> bool:
    return growth >= (_GROWTH_IF_QUIET if cores < _QUIET_CORES else _GROWTH_AT_MOST)


def _keep_collecting() -> NoReturn:
    kept = sys.getallocatedblocks()
    while True:
        used = time.process_time()
        time.sleep(_INTERVAL)
        if is_due(sys.getallocatedblocks() / max(kept, 1), (time.process_time() - used) / _INTERVAL):
            gc.collect()
            kept = sys.getallocatedblocks()
