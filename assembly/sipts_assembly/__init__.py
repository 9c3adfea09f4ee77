"""Makes a new SIPTS from stored work: from the finalists of jobs, or from another SIPTS."""
