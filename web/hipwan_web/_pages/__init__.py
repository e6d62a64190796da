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
    ip_acl,
    mac_acl,
    network_file,
    networks,
    overview,
    ports,
    remote_access,
    services,
    switch_editor,
    switch_insides,
    switch_upkeep,
    switches,
    trace,
    users,
)

_SUBJECTS = (
    overview,
    switch_insides,
    switch_upkeep,
    switches,
    find,
    trace,
    switch_editor,
    networks,
    ports,
    mac_acl,
    ip_acl,
    firewall,
    services,
    remote_access,
    network_file,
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
