import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sipts.assembly.team_offsets import levelled
from sipts.detector.voting_teams import Team
from sipts.image_roles import ImageRoles, Role
from sipts.metrics import allowed_flags
from sipts.tuning import PROCESSED_BUDGET, SURE

ROLES = Role(), Role(processing="jpeg"), Role("faint"), Role("loud")
CLEAN, JPEG, FAINT, LOUD = range(4)
TEAMS = [Team(catches=[name], attack=n, voters=[n]) for n, name in enumerate(["faint", "loud"])]


def flags(scores, fpr=0.01):
    """By team, role and image, given scores by team, role and image."""
    _, roles, count = scores.shape
    zeros = np.zeros(roles * count, int)
    images = ImageRoles(("faint", "loud"), ROLES, np.arange(roles).repeat(count), zeros, zeros)
    by_set = scores.reshape(2, 1, -1).astype(np.float32)
    offsets = np.array([team.offset for team in levelled(TEAMS, by_set, by_set[..., images.clean], images, fpr)])
    return scores.astype(np.float32) + offsets.astype(np.float32)[:, None, None] > SURE


def noise(count=2000, seed=0):
    return np.random.default_rng(seed).standard_normal((2, 4, count))


def test_the_budget_goes_to_the_team_that_needs_it():
    scores = noise()
    scores[0, FAINT] += 2.5
    scores[1, LOUD] += 10
    flagged = flags(scores)
    assert flagged[1, LOUD].all() and not flagged[1, [CLEAN, JPEG]].any()
    assert 0.005 < flagged[0, CLEAN].mean() < 0.01


def test_teams_that_are_misled_by_different_kinds_each_use_a_whole_budget():
    scores = noise()
    scores[0, CLEAN] -= 5
    scores[1, JPEG] -= 5
    scores[0, FAINT] += 2
    scores[1, LOUD] += 2
    flagged = flags(scores)
    assert 0.018 < flagged[0, JPEG].mean() <= 0.01 * PROCESSED_BUDGET
    assert 0.005 < flagged[1, CLEAN].mean() < 0.01


def test_a_team_that_catches_nothing_spends_next_to_nothing():
    scores = noise()
    scores[0, FAINT] += 2.5
    assert flags(scores)[1, CLEAN].sum() <= 2


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    count=st.integers(2, 400),
    scale=st.sampled_from([0, 0.01, 1, 300]),
    gap=st.floats(-5, 50),
    fpr=st.sampled_from([0.0001, 0.01, 0.2, 0.5]),
)
def test_the_clean_images_keep_to_the_budget_whatever_the_scores(count, scale, gap, fpr):
    scores = noise(count, count) ** 3 * scale
    scores[:, [FAINT, LOUD]] += gap
    assert flags(scores, fpr)[:, CLEAN].any(0).sum() <= allowed_flags((1, count), fpr)
