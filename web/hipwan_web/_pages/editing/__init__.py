"""What the editors share. Each shows a form, then the plan, and only then saves.

Nothing is kept on the server between the steps: every page carries what was typed, and the ETag of the file
that it was typed against.
"""
