"""The controller at scale, driven by simulated switches."""
