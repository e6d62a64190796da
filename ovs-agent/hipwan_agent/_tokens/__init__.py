"""Flow tokens: proof, with a flow's first packet alone, that it comes from a user who has signed in.

`wire` has the formats. A gateway runs `gateway`, which drives `admission`; a user's switch runs `client`,
which drives `stamping`. Those two that are driven do no I/O.
"""
