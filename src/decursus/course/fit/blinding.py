"""A treatment joins a fit last, and is tested where it does nothing.

Until then nothing depends on who was treated. So randomisation alone makes that test valid, however
wrong the model is. Wald's test has no such guard: flat directions of the fit can follow the arms.
"""

import numpy as np

from decursus.course.fit.selection import scores_at
from decursus.course.setting.frame import Frame
from decursus.inference.density import Subjects, flatten, unflatten
from decursus.inference.saem import Solution
from decursus.inference.sandwich import MOST, stretched

DECIDED = 3.29  # the normal score of p = 0.001. Beyond it, the errors return to Wald's


def blinded(subjects: Subjects) -> Subjects:
    """With nobody's clock slowed."""
    slowed = subjects.traits.get("slowed")
    return subjects if slowed is None else subjects.having(slowed=0 * slowed)


def score_test(frame: Frame, blind: Solution, subjects: Subjects) -> np.ndarray:
    """Each arm's normal score. It is infinite without controls, which leaves Wald's test alone.

    In a trial it compares the arms in how much a slower clock would suit each subject.
    """
    theta, traits = blind.theta, subjects.traits
    if not (frame.treatment and frame.treatment.controlled):
        return np.full(len(frame.arms), np.inf)
    where = unflatten(np.arange(len(flatten(theta))), theta)
    everyone = subjects.having(start=traits["usual_start"], slowed=np.ones_like(traits["slowed"]))
    own = scores_at(blind.problem._replace(subjects=subjects), theta, blind)
    common = scores_at(blind.problem._replace(subjects=everyone), theta, blind)
    steps = [
        where[k].ravel() for k in ("relief", "placebo") if k in theta and theta[k].size <= MOST
    ]
    arms, found = where["slowing"], []
    for arm in arms:
        others = np.column_stack(
            [common[:, arm], own[:, np.concatenate([arms[arms != arm], *steps])]]
        )
        left = own[:, arm] - others @ np.linalg.lstsq(others - others.mean(axis=0), own[:, arm])[0]
        found.append(left.mean() / left.std() * np.sqrt(len(left)))
    return np.array(found)


def within_evidence(root: np.ndarray, solution: Solution, scores: np.ndarray) -> np.ndarray:
    """Widen the errors of the slowing, until they claim no more than the score test does.

    Far from no effect, that test says little of the estimate's own error, so its say fades.
    """
    if not (len(scores) and root.size):
        return root
    rows = unflatten(np.arange(len(root)), solution.theta)["slowing"]
    wald = np.abs(solution.theta["slowing"]) / np.linalg.norm(root[rows], axis=1)
    scores = np.abs(scores).clip(1)  # a ratio of two small scores would mean nothing
    allowed = np.minimum(scores, DECIDED) + wald * (1 - DECIDED / scores).clip(0)
    factors = np.maximum(wald / allowed, 1)
    return stretched(root, rows, factors[:, None] * root[rows])
