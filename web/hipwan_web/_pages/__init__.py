"""The pages that an operator sees after logging in. Each module has the blueprint of one subject."""

from flask import Flask

from hipwan_web._pages import (
    account,
    alarms,
    api_reference,
    api_tokens,
    audit,
    filters,
    find,
    firewall,
    frame,
    history,
    networks,
    overview,
    switches,
    trace,
    users,
)

_SUBJECTS = (
    overview,
    switches,
    find,
    trace,
    networks,
    firewall,
    history,
    alarms,
    audit,
    users,
    api_tokens,
    account,
    api_reference,
)


def install(app: Flask) -> None:
    filters.install(app)
    frame.install(app)
    for subject in _SUBJECTS:
        app.register_blueprint(subject.blueprint)
