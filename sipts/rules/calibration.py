"""Turning a rule's scores into log odds, which compare across attacks and members."""

import numpy as np

from sipts.metrics import Scores


def log_odds(harmless: Scores, attacked: Scores) -> tuple[float, float]:
    """Platt's scaling, for balanced classes: a slope and an offset, by Newton's method.

    The labels are softened, as Platt does, which keeps the slope finite where the classes separate.
    """
    counts = len(harmless), len(attacked)
    centre, scale = (harmless.mean() + attacked.mean()) / 2, np.r_[harmless, attacked].std() + 1e-9
    x = np.stack([(np.r_[harmless, attacked] - centre) / scale, np.ones(sum(counts))])
    weights, doubt = np.repeat(np.divide(1, counts), counts), 1 / (sum(counts) + 2)
    labels = np.repeat([doubt, 1 - doubt], counts)
    line = np.zeros(2)
    for _ in range(30):
        p = (1 + np.tanh(line @ x / 2)) / 2
        step = np.linalg.solve((x * weights * p * (1 - p)) @ x.T + 1e-6 * np.eye(2), x @ (weights * (labels - p)))
        line += step / max(np.abs(step).max() / (1 + np.abs(line).max()), 1)  # A long step could overshoot.
        if np.abs(step).max() < 1e-3:
            break
    slope = max(line[0], 1e-3) / scale  # A rule that is backwards out of fold has found nothing.
    return slope, (line[1] if line[0] > 0 else 0) - slope * centre
