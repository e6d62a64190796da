"""Enrolling with a token that a package's service finds in a file, now or later."""

import logging
import time
from pathlib import Path

from hipwan_agent._enrolment import NotYetError, Pacer, try_enrolling
from hipwan_agent._error import AgentError
from hipwan_agent._home import Home

_log = logging.getLogger(__name__)

_FILE_POLL = 0.5
_LONGEST = 2**16


def enrol_from(home: Home, file: Path) -> None:
    """Return once the switch is enrolled, which `hipwan-agent enroll` may also do meanwhile."""
    pacer = Pacer(_log.warning)
    while not home.membership():
        if not (token := _read(file)):
            pacer.tell(f"this switch is not enrolled; waiting for a token in {file}")
            time.sleep(_FILE_POLL)
            continue
        try:
            _log.info('enrolled as "%s"', try_enrolling(home, token).name)
        except NotYetError as error:
            pacer.wait(error)
        except AgentError as error:
            # It may have been read half written.
            time.sleep(_FILE_POLL)
            if _read(file) == token and not home.membership():
                raise AgentError(f"{file}: {error}") from error


def _read(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as text:
            return text.read(_LONGEST).strip()
    except FileNotFoundError:
        return ""
