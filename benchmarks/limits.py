"""Inputs at and past the stated limits, each in a process of its own with 4 GB and a minute.

python benchmarks/limits.py [CASE ...]     (Linux; it writes up to 0.6 GB of temporary files)
"""

import gzip
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import decursus as dc

MEMORY, SECONDS = 4 * 10**9, 60


def visits(subjects, markers, each=5):
    rng = np.random.default_rng(0)
    age = (rng.uniform(60, 80, (subjects, 1)) + np.arange(each)).ravel().round(2)
    values = (age[:, None] / 20 + rng.normal(size=(len(age), markers))).round(3)
    table = pd.DataFrame(values).add_prefix("m")
    return table.assign(ID=np.arange(len(age)) // each, TIME=age)


def read_text(path, text):
    path.write_text(text)
    return lambda: dc.read_cohort(path)


def packed(path):
    with gzip.open(path := path.with_suffix(".gz"), "wb", 1) as file:
        file.writelines(b"1,2,3,4,5\n" * 10**6 for _ in range(110))
    return lambda: dc.read_cohort(path)


def stray_cell(path):
    from openpyxl import Workbook

    book = Workbook()
    book.active["A1"], book.active["XFD1048576"] = "ID", "x"
    book.save(path)
    return lambda: dc.read_cohort(path)


def fit(table, **options):
    cohort, function = dc.read_cohort(table), dc.fit
    return lambda: function(cohort, **options)


def load(path, rows, row):
    """Only the covariance is there, so a file that is read to its end is then called damaged."""
    with path.open("w") as file:
        file.write('{"format": "decursus-model", "version": 1, "covariance_root": [')
        file.writelines([json.dumps(row, separators=",:") + ","] * rows + ["[]]}"])
    function = dc.load
    return lambda: function(path)


CASES = {
    "million-rows": lambda path: read_text(path, visits(200_000, 4).to_csv(index=False)),
    "rows": lambda path: read_text(path, "ID,TIME,x\n" + "1,2,3\n" * 10_000_001),
    "columns": lambda path: read_text(path, visits(4, 20_000).to_csv(index=False)),
    "markers": lambda path: read_text(path, visits(100, 501).to_csv(index=False)),
    "packed": packed,
    "stray-cell": stray_cell,
    "control-points": lambda _: fit(visits(2000, 6), preset="bending", width=0.001),
    "parameters": lambda _: fit(visits(200, 500), preset="dcm", sources=10),
    "largest-model": lambda path: load(path, 5000, [-np.pi / 1000] * 5000),
    "entries": lambda path: load(path, 20_000, [0] * 5000),
}


def measure(name):
    with tempfile.TemporaryDirectory() as folder:
        call = CASES[name](Path(folder, "input"))
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        start = time.process_time()
        try:
            outcome = repr(call())
        except dc.InputError as error:
            outcome = str(error).replace(folder, "")
        seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{name:15} {seconds:5.1f} s of CPU {peak:4.1f} GB  {outcome[:100]}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        measure(sys.argv[2])
    else:
        for case in sys.argv[1:] or CASES:
            subprocess.run([sys.executable, __file__, "--one", case], timeout=SECONDS, check=True)
