"""Puts a responder under load and measures it, for `hipwan-hip stress`."""
