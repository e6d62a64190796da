"""What the controller keeps in SQL."""
