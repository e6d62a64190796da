"""hipwan's speed beside other overlays, and beside itself under other conditions."""
