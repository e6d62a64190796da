"""Finding each tunnel's path MTU, and keeping the data path within it. `docs/mtu.md` describes the whole."""
