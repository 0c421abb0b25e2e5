"""Other laws for subjects' effects, fitted to draws from their posteriors under a standard normal.

A subject's likelihood under another law is the mean over their draws of the ratio of the two. So
any number of laws and starts can be tried without going back to the data.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

STARTS, BRIEF, THOROUGH = 12, 15, 200  # starts, and steps of EM from each and from the best
SETTLED = 0.01  # in log-likelihood, for a step
# In no direction does a class get narrower than this variance: the draws could not show it.
NARROWEST = 0.01
MOST_STEPS = 80  # of L-BFGS


class Mixture(NamedTuple):
    """Gaussians with one covariance, and their gain in log-likelihood over the standard normal."""

    shares: np.ndarray
    means: np.ndarray
    covariance: np.ndarray
    gain: float = -np.inf


def best_mixture(draws: np.ndarray, count: int, rng: np.random.Generator) -> Mixture:
    """Of so many classes, from several starts. Draws are (subjects, draws, effects)."""
    tries = [
        _climb(draws[:, ::4], _start(draws, count, rng), BRIEF)
        for _ in range(STARTS if count > 1 else 1)
    ]
    tries.sort(key=lambda each: -each.gain)
    return max((_climb(draws, each, THOROUGH) for each in tries[:2]), key=lambda each: each.gain)


def _start(draws: np.ndarray, count: int, rng: np.random.Generator) -> Mixture:
    """k-means, of subjects' means along a few random directions: groups may lie along any one."""
    from scipy.cluster.vq import kmeans, vq  # slow to import

    centres = draws.mean(axis=1)
    stretched = centres / centres.std(axis=0).clip(0.3) * rng.exponential(size=centres.shape[1])
    labels, _ = vq(stretched, kmeans(stretched, count, iter=1, rng=rng)[0])
    weights = np.eye(count)[labels].T[..., None] + np.full(draws.shape[:2], 1e-6)
    return _moments(draws, weights / weights.sum())


def _climb(draws: np.ndarray, mixture: Mixture, steps: int) -> Mixture:
    flat = draws.reshape(-1, draws.shape[-1])
    for _ in range(steps):
        shares, means, covariance, before = mixture
        precision = np.linalg.inv(covariance)
        common = np.sum(flat * (flat - flat @ precision), axis=1) - np.linalg.slogdet(covariance)[1]
        pulls = means @ precision
        own = np.log(shares) - np.sum(pulls * means, axis=1) / 2
        ratios = (pulls @ flat.T + own[:, None] + common / 2).reshape(-1, *draws.shape[:2])
        top = ratios.max(axis=(0, 2), keepdims=True)
        weights = np.exp(ratios - top)
        sums = weights.sum(axis=(0, 2), keepdims=True)
        gain = float(np.sum(top + np.log(sums / draws.shape[1])))
        mixture = _moments(draws, weights / sums / len(draws))._replace(gain=gain)
        if abs(gain - before) < SETTLED:
            break
    return mixture


def _moments(draws: np.ndarray, weights: np.ndarray) -> Mixture:
    flat, weights = draws.reshape(-1, draws.shape[-1]), weights.reshape(len(weights), -1)
    shares = weights.sum(axis=1) + 1e-12
    means = weights @ flat / shares[:, None]
    values, turn = np.linalg.eigh(flat.T * weights.sum(axis=0) @ flat - means.T * shares @ means)
    return Mixture(shares, means, turn * values.clip(NARROWEST) @ turn.T)


def unimodal_gain(draws: np.ndarray, mixture: Mixture) -> float:
    """That of one population with any skew and tails, along axes that start at the mixture's.

    Along each axis y, sinh(power × asinh(y) − skew) is standard normal. The gain is net of what
    chance gives it over a mixture of two.
    """
    from scipy.optimize import minimize  # slow to import

    size, (shares, means, covariance, _) = draws.shape[-1], mixture
    centre = shares @ means
    between = (means - centre).T * shares @ (means - centre)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance + between))
    axes = np.linalg.eigh(whiten @ between @ whiten.T).eigenvectors.T @ whiten
    flat = draws.reshape(-1, size)
    standard, points = np.sum(flat**2, axis=1) / 2, ((flat - centre) @ axes.T).T

    def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
        turn, (shift, log_power, skew) = (
            vector[: size**2].reshape(size, size),
            vector[size**2 :].reshape(3, size, 1),
        )
        y, power = turn @ points - shift, np.exp(log_power)
        root, bent = np.sqrt(1 + y**2), np.arcsinh(y)
        x = np.sinh((power * bent - skew).clip(-20, 20))
        cosh = np.sqrt(1 + x**2)
        logs = np.sum(np.log(power * cosh / root) - x**2 / 2, axis=0) + standard
        logs = logs.reshape(draws.shape[:2])
        weights = softmax(logs, axis=1).ravel() / len(draws)
        inner = weights * (x / cosh - x * cosh)
        in_y = inner * power / root - weights * y / root**2
        slopes = [in_y @ points.T + np.linalg.inv(turn).T, -in_y.sum(axis=1)]
        slopes += [1 + np.sum(inner * power * bent, axis=1), -inner.sum(axis=1)]
        value = logsumexp(logs, axis=1).mean() + np.linalg.slogdet(turn @ axes)[1]
        return np.log(draws.shape[1]) - value, -np.concatenate([x.ravel() for x in slopes])

    start = np.r_[np.eye(size).ravel(), np.zeros(3 * size)]
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": MOST_STEPS})
    # Its further parameters gain half a unit each by chance.
    further = size * (size + 3) / 2 - (size + 1)
    return float(-found.fun * len(draws) - further / 2)
