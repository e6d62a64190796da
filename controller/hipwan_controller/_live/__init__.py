"""The connected switches. Everything here runs on the one asyncio loop."""
