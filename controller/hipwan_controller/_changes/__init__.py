"""Changing the intent: plans, revisions and their undoing."""
