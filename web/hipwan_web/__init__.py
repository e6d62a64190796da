"""The controller's web pages and REST interface, and the process that serves them."""

from hipwan_web._serve import Listening, serve

__all__ = ["Listening", "serve"]
