"""Measurements of speed, memory and detection quality. Run each as `python -m benchmarks.NAME`."""
