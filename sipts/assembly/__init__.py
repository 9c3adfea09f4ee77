"""From fitted sequences to a SIPTS: the pool, the covering sets and the threshold."""
