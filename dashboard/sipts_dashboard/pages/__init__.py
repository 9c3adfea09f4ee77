"""A module for each view. Pages read the store, call the orchestrator and draw; they hold no SQL and no algorithm."""
