"""Runs a job: plans it, evaluates its tasks through any runner, and assembles what it found."""
