"""The genetic search: a pure ask/tell state machine, and the genomes that it breeds."""
