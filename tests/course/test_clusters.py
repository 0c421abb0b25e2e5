"""Subjects who come in clusters, as two eyes do."""

import numpy as np
import pandas as pd
import pytest
from simulated import read

import decursus as dc
from decursus.studies.evaluation.experiments import folds_of

EYES = {"subject": ["ID", "eye"]}


@pytest.fixture(scope="module")
def twice(table):
    return pd.concat([table.assign(eye=side) for side in ("left", "right")])


def test_a_copy_of_each_subject_shrinks_no_standard_error_unless_it_counts_as_another(twice, model):
    def ratios(**options):
        found = dc.fit(read(twice, **EYES, **options), **model.options)
        return (found.parameters.se / model.parameters.se).drop(["onset_mean"])

    assert ratios().between(0.9, 1.15).all()
    assert ratios(cluster=False).median() == pytest.approx(0.5**0.5, abs=0.05)


def test_a_patient_is_the_default_cluster_and_stays_in_one_fold(twice):
    cohort = read(twice, **EYES)
    assert cohort.layout.cluster == "ID" and "count as a cluster" in repr(cohort)
    patient = cohort.subject_columns(cohort.subject).ID
    assert pd.Series(folds_of(cohort, 5)).groupby(patient).nunique().max() == 1
    held_out = dc.evaluate(cohort, methods="last-value")
    alone = dc.evaluate(read(twice, **EYES, cluster=False), methods="last-value")
    widths = [(x.errors.mae_upper - x.errors.mae_lower).mean() for x in (held_out, alone)]
    assert widths[0] / widths[1] == pytest.approx(2**0.5, abs=0.15)


def test_few_clusters_and_a_subject_in_two_are_refused(table):
    with pytest.raises(dc.InputError, match="has 5 clusters"):
        dc.fit(read(table.assign(site=table.ID % 5), cluster="site"))
    with pytest.raises(dc.InputError, match="changes within subjects"):
        read(table.assign(site=np.arange(len(table))), cluster="site")
