"""geomstats' geodesic regression on the arrays in a file. It needs NumPy 1, so it runs apart."""

import os
import sys
import time

os.environ["GEOMSTATS_BACKEND"] = "autograd"

import numpy as np
from geomstats.geometry.spd_matrices import SPDMatrices
from geomstats.learning.frechet_mean import FrechetMean
from geomstats.learning.geodesic_regression import GeodesicRegression

data, fitted, seconds = np.load(sys.argv[1]), [], []
for y in data["y"].swapaxes(0, 1):
    start = time.perf_counter()
    # From a slope of exactly 0 its gradient is NaN, and from a random one it overflows.
    guess = FrechetMean(SPDMatrices(3)).fit(y).estimate_, np.diag([0.01, 0.02, 0.03])
    model = GeodesicRegression(SPDMatrices(3), initialization=guess)
    model.fit(data["x"], y)
    seconds.append(time.perf_counter() - start)
    fitted.append(model.predict(data["x"]))
np.savez(sys.argv[1], fitted=np.stack(fitted, axis=1), seconds=seconds)
