"""Adversarial examples for the user's own PyTorch classifier. Needs the optional `attacks` extra."""
