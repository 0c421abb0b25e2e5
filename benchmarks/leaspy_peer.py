"""Time Leaspy's default fit and personalisation. It runs in Leaspy's own environment."""

import json
import sys
from time import perf_counter

import pandas as pd
from leaspy.io.data import Data
from leaspy.models import LogisticModel

source, model_path, times_path = sys.argv[1:]
table = pd.read_csv(source, dtype={"ID": str})
model = LogisticModel(
    name="logistic",
    dimension=table.shape[1] - 2,
    source_dimension=2,
    obs_models="gaussian-diagonal",
)
start = perf_counter()
model.fit(Data.from_dataframe(table), "mcmc_saem", seed=0, progress_bar=False)
fitted = perf_counter()
few = table[table.ID.isin(table.ID.unique()[:40])]
model.personalize(Data.from_dataframe(few), "scipy_minimize", progress_bar=False)
times = {"fit": fitted - start, "subject": (perf_counter() - fitted) / 40}
model.save(model_path)
with open(times_path, "w") as file:  # noqa: PTH123
    json.dump(times, file)
