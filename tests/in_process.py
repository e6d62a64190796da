"""A controller in the test's own process."""

from hipwan_controller.service import Settings


def settings_in(folder, **more):
    usual = {
        "database": None,
        "advertised": ("127.0.0.1",),
        "local_host": "127.0.0.1",
        "switch_host": "127.0.0.1",
        "openflow_port": 0,
        "channel_port": 0,
        "reset_admin": False,
    }
    return Settings(data=folder, **usual | more)
