"""Fuzzing HIP: `make fuzz` steers these targets with atheris, and test_fuzzing.py with a seed."""
