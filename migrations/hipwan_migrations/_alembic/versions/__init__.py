"""One module for each change of schema.

A released revision is never edited, and none has a downgrade: the way back is a backup.
"""
