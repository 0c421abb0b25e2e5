"""Subtypes and the stable class in words."""

from decursus.course.core.fitted import Classes


def evidence(classes: Classes) -> list[str]:
    """For the number of subtypes, if they were looked for."""
    if not classes.evidence:
        return []
    scores = ", ".join(f"{x:+.1f} for {k}" for k, x in classes.evidence.items() if k > 1)
    return [
        f"Evidence for subtypes, as log-likelihood over one Gaussian population, less BIC's "
        f"charge: {scores}. To count, they must be distinct, and beat both 0 and the "
        f"{classes.unimodal:+.1f} of one population with skewed effects and heavy tails."
    ]


SHARPNESS = "Sharpness is the mean probability of a class among those for whom it is the likeliest."
