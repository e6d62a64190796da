"""A QEMU guest on Debian's stock kernel, for the tests that need ESP and Open vSwitch in the kernel."""


class GuestError(Exception):
    """The guest could not be built, or did not see its command through."""
