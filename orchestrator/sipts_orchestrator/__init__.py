"""Claims jobs, fans generations out, recovers from faults and records results."""
