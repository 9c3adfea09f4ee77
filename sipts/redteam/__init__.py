"""Attacks on a SIPTS by someone who knows it. Gradients come from a surrogate, and verdicts from the real thing."""

from sipts.attacks.install_hint import install_hint

with install_hint():
    import torch  # noqa: F401  Here once, so that a missing extra is reported the same way by every module.
