"""The parts of a course model, and the one list that names them. `kinds` says what a part is."""

from pkgutil import resolve_name

from decursus.course.parts.kinds import NoiseLaw, Part

# Links are applied in this order, and the parameters' rows are shown in it.
LISTED = (
    "population:Population",
    "subtypes:Subtypes",
    "membership:Membership",
    "treatment:Treatment",
    "relief:Relief",
    "regression:Regression",
    "varying:Varying",
    "events:Events",
    "baseline:SmoothBaseline",
    "baseline:Weibull",
    "factors:RiskFactors",
    "links:Links",
    "membership:ClassHazards",
    "onset_hazard:OnsetHazard",
    "line:Line",
    "warp:Warp",
    "joint:JointLayers",
    "plain:PlainCurve",
    "layers:KernelLayers",
    "scale:NoiseScale",
    "gaussian:Gaussian",
    "tails:HeavyTails",
    "counts:NegativeBinomial",
    "spread:Spread",
    "drift:Drift",
    "level:Level",
    "slope:Slope",
    "practice:Practice",
    "sources:Sources",
    "tempo:Tempo",
)

PARTS: tuple[type[Part], ...] = tuple(resolve_name(f"{__name__}.{name}") for name in LISTED)
SWITCHED = {part.switch: part for part in PARTS if part.switch}
NOISE_LAWS = {part.name: part for part in PARTS if issubclass(part, NoiseLaw)}
