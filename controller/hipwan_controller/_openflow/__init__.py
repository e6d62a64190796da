"""OpenFlow 1.4 through os-ken, on asyncio."""
