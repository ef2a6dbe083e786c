"""Benchmarks. Run each as `python -m loadtests.benchmarks.NAME`."""
