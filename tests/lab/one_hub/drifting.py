"""The `drift` alarms of the demo network."""

from tests.lab.running import PATIENCE
from tests.waiting import wait_until

SWITCHES = ("east", "ohio", "idaho", "texas")


def drift_logged(lab):
    logs = (lab.log(switch, "agent.log") for switch in SWITCHES)
    return [line for log in logs for line in log.splitlines() if "putting right" in line]


def await_drift(lab, **expected):
    """Wait until each of these switches has an alarm with each of its phrases."""

    def missing():
        alarms = lab.alarms("drift")
        return [
            (switch, words)
            for switch, phrases in expected.items()
            for words in phrases
            if not any(alarm["switch"] == switch and words in alarm["message"] for alarm in alarms)
        ]

    try:
        wait_until(lambda: not missing(), "drift alarms", PATIENCE)
    except AssertionError:
        raise AssertionError(f"no alarm says {missing()}: {lab.alarms('drift')}") from None


def dismiss_drift(lab):
    def cleared():
        for switch in SWITCHES:
            (lab.lab.disk(switch) / "run/drift.json").unlink(missing_ok=True)
        return not lab.alarms("drift")

    wait_until(cleared, "the drift alarms to end", PATIENCE)
