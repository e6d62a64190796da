"""How a view finds its controller."""

from typing import cast

from flask import Flask, current_app

from hipwan_controller.service import Controller

_KEY = "hipwan"


def attach(app: Flask, controller: Controller) -> None:
    app.extensions[_KEY] = controller


def current_controller() -> Controller:
    return cast(Controller, current_app.extensions[_KEY])
