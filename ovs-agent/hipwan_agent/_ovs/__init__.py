"""Open vSwitch, through its own command-line tools."""
