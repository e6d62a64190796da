"""The benchmarks. Each builds a lab of its own, measures, and judges nothing."""
