"""Find detectors for adversarial images without touching the classifier they attack."""
