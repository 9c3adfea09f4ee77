"""Adversarial examples for the user's own classifier. Needs the optional `attacks` extra."""
