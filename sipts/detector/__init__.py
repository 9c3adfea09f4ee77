"""The product of a search: members, the SIPTS that draws among them, and its file."""
