"""Covariates that cannot be used are named."""

import numpy as np
import pandas as pd
import pytest

from decursus import InputError
from decursus.cohort.formulas import learn_covariates

TABLE = pd.DataFrame(
    {
        "sex": list("fmfmfm"),
        "woman": [1.0, 0, 1, 0, 1, 0],
        "school": [8.0, 12, 9, 16, 0, 11],
        "months": [96.0, 144, 108, 192, 0, 132],
        "site": list("aabbcc"),
        "arm": "placebo",
        "one": 1.0,
    }
)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("sex + school + months", "Covariates 'school' and 'months' are collinear"),
        ("woman + school + sex", r"'woman' and 'sex\[T.m\]' are collinear"),
        ("school + arm", "'arm' is the same for all"),
        ("one + sex", "'one' is the same for all"),
        ("log(school)", "'school' must hold positive numbers"),
        ("shcool", "Did you mean 'school'"),
        ("sex +", "Cannot use the formula"),
        ("I(school**2)", "compute anything else as a column"),
    ],
)
def test_training(formula, message):
    with pytest.raises(InputError, match=message):
        learn_covariates(formula, TABLE)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"site": "d"}, "'site' has the level 'd', which training did not see.*a, b, c"),
        ({"school": "long"}, "'school' must hold numbers"),
    ],
)
def test_new_subjects(change, message):
    covariates = learn_covariates("site + school", TABLE)
    with pytest.raises(InputError, match=message):
        covariates.design(TABLE[:1].assign(**change), 1)


def test_one_new_subject_is_coded_as_in_training():
    covariates = learn_covariates("site + sex + school", TABLE)
    np.testing.assert_allclose(
        covariates.design(TABLE[3:4], 1), covariates.design(TABLE, 6)[:, 3:4]
    )
