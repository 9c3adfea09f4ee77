"""The `sipts` command: parses, calls, prints."""
