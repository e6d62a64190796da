"""The two ways to carry ESP: the kernel, or the Rust engine."""
