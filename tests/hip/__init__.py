"""Tests of `hipwan_hip`."""
