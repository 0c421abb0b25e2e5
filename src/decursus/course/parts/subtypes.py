"""Subtypes, and a class that never progresses: a mixture in place of the Gaussian population.

The label is summed out. Subtypes have their own means of onset, log pace and sources. Through the
sources they differ in their shifts and, with tempo, in which markers move fastest.
"""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from decursus.base.arrays import Arrays, Tensor, namespace, total
from decursus.course.parts.kinds import part, static
from decursus.course.parts.population import Population, standardised
from decursus.course.parts.records import (
    LOG_ROOT_2PI,
    Effects,
    Means,
    Moments,
    Parameter,
    Subject,
)
from decursus.course.parts.rows import STEP, Estimates, Quantity
from decursus.course.setting.frame import Setting

APART = 4.0  # the prior SD of a subtype's means, in SDs within subtypes
ALIKE = 0.25  # and that of the log of its own spreads
STABLE_PACE, STABLE_SD = -3.5, 0.7  # of log pace: 3% of the typical pace, and hardly ever 10%
FIRST_STABLE = -1.5  # the log odds of that class at the start
# The sampler's log pace skips so much of the valley before that class, about there and so gently.
SKIPPED, VALLEY, GENTLE = 2.0, -1.1, 0.15


@part
class Subtypes(Population):
    """Means and log SDs are in SDs of the Gaussian population, about its mean.

    The `stable` class comes last. It has a stage of its own, in place of an onset.
    """

    loadings = ("class_sources",)
    by_class = ("class_logit", "class_by", "class_timing", "class_spreads", "class_sources")
    meanings: ClassVar = {
        "share": "Subtypes: each one's share at the covariates' mean, and its typical subject's "
        "onset, pace, markers at onset and rates there. The SDs above are within subtypes."
    }
    subtypes: int = static(1)
    stable: bool = static(False)
    first: int = static(0)  # of the regressors that are covariates

    @classmethod
    def wanted(cls, setting: Setting) -> bool:
        return setting.options.mixed

    @classmethod
    def build(cls, setting: Setting) -> Self:
        options = setting.options
        count = int(options.subtypes)
        return cls(options.sources or 0, count, options.stable, int(setting.frame.recruitment))

    @property
    def names(self) -> list[str]:
        """Of the classes."""
        return [f"subtype {k + 1}" for k in range(self.subtypes)] + ["stable"] * self.stable

    def parameters(self, moments: Moments) -> dict[str, Parameter]:
        def each(rows: int, columns: int, sd: float) -> Parameter:
            return Parameter(np.zeros((rows, columns)), sd, logged=False, shared=True)

        count, classes = self.subtypes, len(self.names)
        logits = np.r_[np.zeros(count), [FIRST_STABLE] * self.stable]
        found = super().parameters(moments) | {
            "class_logit": Parameter(logits, sd=2, shared=True),
            "class_by": each(classes, len(moments.onset_by) - self.first, 1.5),
            "class_timing": each(count, 2, APART),
            "class_spreads": each(count, 2, ALIKE),
            "class_sources": each(classes, self.sources, APART),
        }
        if self.stable:
            found["stable_stage"] = Parameter(-moments.onset_sd / 2, logged=False, shared=True)
            found["stable_spread"] = Parameter(np.log(moments.onset_sd), sd=1.5, shared=True)
        return found

    def invariances(self, theta: Arrays, velocity: np.ndarray) -> list[Arrays]:
        """Only differences between classes count."""
        return [
            {name: np.zeros(theta[name].shape) + unit}
            for name in self.by_class
            for unit in (np.eye(theta[name].shape[1]) if theta[name].ndim > 1 else [1])
        ]

    def log_shares(self, theta: Arrays, regressors: Tensor) -> Tensor:
        """Of the classes, on the leading axis."""
        logits = theta["class_logit"]
        if theta["class_by"].shape[1]:
            own = regressors if len(regressors) == 1 else regressors[self.first :]
            logits = logits + (theta["class_by"] * own).sum(axis=1)
        return logits - _log_total(logits)

    def effects(self, theta: Arrays, z: Tensor, means: Means, traits: Arrays) -> Effects:
        found = super().effects(theta, self._unfolded(z)[0], means, self._centred(traits))
        terms = self._log_terms(theta, z, means, traits)[0]
        return found._replace(membership=namespace(terms).exp(terms - _log_total(terms)))

    def log_density(self, theta: Arrays, subject: Subject) -> Tensor:
        return _log_total(self._log_terms(theta, subject.z, subject.means, subject.traits)[0])

    def squared_distance(self, theta: Arrays, subject: Subject) -> Tensor:
        """From the mean of the class that they are in."""
        _, squares = self._log_terms(theta, subject.z, subject.means, subject.traits)
        return total(subject.effects.membership * squares)

    def draw(self, theta: Arrays, normal: np.ndarray, means: Means, traits: Arrays) -> np.ndarray:
        z = super().draw(theta, normal, means, self._centred(traits))
        if self.stable and "class" in traits and traits["class"][-1].all():
            z[0] = theta["stable_stage"] + np.exp(theta["stable_spread"]) * normal[0]
            z[1] = STABLE_PACE + SKIPPED + STABLE_SD * normal[1]
        return z

    def classes(self, theta: Arrays, traits: Arrays) -> list[tuple[Tensor, Arrays]]:
        log_shares = self.log_shares(theta, traits["regressors"])
        labels = np.eye(len(self.names), dtype=np.float32)[..., None, None]
        pairs = zip(namespace(log_shares).exp(log_shares), labels, strict=True)
        return [(share, traits | {"class": label}) for share, label in pairs]

    def placed(self, theta: Arrays, normal: Tensor, traits: Arrays) -> Tensor:
        if "class" not in traits:
            return normal
        xp, label = namespace(theta["onset"], normal), traits["class"]
        timing, spreads, sources = (
            (label[: len(x), None] * x).sum(axis=0) for x in self._laws(theta)
        )
        rows = [*(timing + xp.exp(spreads) * normal[:2]), *(sources + normal[2:])]
        return xp.stack(xp.broadcast_arrays(*rows))

    def drawn(self, theta: Arrays, normal: Tensor, means: Means, traits: Arrays) -> Effects:
        found = super().drawn(theta, normal, means, traits)._replace(membership=traits.get("class"))
        if not (self.stable and "class" in traits):
            return found
        xp, stable = namespace(theta["onset"], normal), traits["class"][-1] > 0
        pace = xp.where(stable, xp.exp(STABLE_PACE + STABLE_SD * normal[1]), found.pace)
        stage = theta["stable_stage"] + xp.exp(theta["stable_spread"]) * normal[0]
        stage = xp.where(stable, stage - pace * traits.get("entry", 0), found.stage)
        return found._replace(stage=stage, pace=pace + 0 * stage)

    def typical(self, fit: Estimates) -> Iterator[tuple[str, Tensor, Effects]]:
        """Each class's name, its share and its typical subject."""
        normal, traits = np.zeros((2 + self.sources, 1, 1)), {"regressors": np.zeros((1, 1, 1))}
        for name, (share, own) in zip(self.names, self.classes(fit.theta, traits), strict=True):
            yield name, share, fit.drawn(normal, own)

    def consequences(self, fit: Estimates) -> Iterator[Quantity]:
        clock, unit = fit.frame.clock, fit.layout.unit
        for name, share, effects in self.typical(fit):
            yield Quantity(f"share[{name}]", share, "share", positive=True)
            if name == "stable":
                yield from fit.by_marker(
                    "level", fit.in_own_units(fit.expected(effects, 0)), of=name
                )
                continue
            onset = effects.time_at(fit.stage)
            before, after = (
                fit.in_own_units(fit.expected(effects, onset + h)) for h in (-STEP, STEP)
            )
            yield Quantity(f"onset_of[{name}]", clock.inverse(onset), unit)
            yield Quantity(f"pace_of[{name}]", effects.pace, "ratio", positive=True)
            yield from fit.by_marker("at_onset", (before + after) / 2, of=name)
            yield from fit.by_marker(
                "rate", (after - before) / (2 * STEP * clock.unit), per=unit, of=name
            )

    def headline(self) -> dict[str, str]:
        words = [f"{self.subtypes} subtypes"] * (self.subtypes > 1) + [
            "a stable class"
        ] * self.stable
        return {"classes": " and ".join(words)}

    def method(self) -> str:
        return f"{self.headline()['classes']}, as a mixture of the subjects' effects"

    def _laws(self, theta: Arrays) -> tuple[Tensor, Tensor, Tensor]:
        """The means of timing, its log SDs and the means of sources. They average zero."""
        count, logits = self.subtypes, theta["class_logit"][: self.subtypes]
        shares = namespace(logits).exp(logits - _log_total(logits))[:, None]
        names = ("class_timing", "class_spreads", "class_sources")
        timing, spreads, sources = (theta[k] - total(shares * theta[k][:count]) for k in names)
        return timing, spreads, sources

    def _log_terms(self, theta: Arrays, z: Tensor, means: Means, traits: Arrays) -> tuple:
        """Each class's share times its density of z, and the squared distance from its mean."""
        (z, log_slope), xp = self._unfolded(z), namespace(z, theta["onset"])
        timing, spreads, sources = self._laws(theta)
        normal, jacobian = standardised(theta, z, means, self._centred(traits))
        squares = [
            total([((x - m) * xp.exp(-s)) ** 2 for x, m, s in zip(normal, *law, strict=True)])
            for law in zip(timing, spreads, strict=True)
        ]
        scales = [jacobian - total(each) for each in spreads]
        if self.stable:
            stage = z[0] + xp.exp(z[1]) * (traits["entry"] - traits["mean_time"])
            off = (stage - theta["stable_stage"]) * xp.exp(-theta["stable_spread"])
            squares.append(off**2 + ((z[1] - STABLE_PACE) / STABLE_SD) ** 2)
            scales.append(0 * off - theta["stable_spread"] - float(np.log(STABLE_SD)))
        whole = xp.stack(squares) + ((z[2:] - sources) ** 2).sum(axis=1)
        common = self.log_shares(theta, traits["regressors"]) + log_slope - len(z) * LOG_ROOT_2PI
        return common + xp.stack(scales) - whole / 2, whole

    def _unfolded(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """With the log pace itself, and the log of its slope in the sampler's."""
        if not self.stable:
            return z, 0.0
        xp = namespace(z)
        past = (1 + xp.tanh((VALLEY - z[1]) / (2 * GENTLE))) / 2
        unfolded = xp.concatenate([z[:1], (z[1] - SKIPPED * past)[None], z[2:]])
        return unfolded, xp.log(1 + SKIPPED / GENTLE * past * (1 - past))

    def _centred(self, traits: Arrays) -> Arrays:
        """z₀ must be the stage itself, if some subjects' pace cannot carry them to it."""
        return traits | {"stage_error": 0 * traits["mean_time"]} if self.stable else traits


def _log_total(x: Tensor) -> Tensor:
    xp = namespace(x)
    top = x.max(axis=0)
    return top + xp.log(total(xp.exp(x - top)))
