"""Copies of a job's images: processed as everyday software would, or attacked with noise that needs no classifier."""
