import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import decursus as dc
from decursus.course.file import VERSION

STORED = Path(__file__).with_name("stored")


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.json"
    model.save(path)
    return path


def test_a_loaded_model_is_the_saved_one(model, saved, table):
    loaded = dc.load(saved)
    assert loaded.summary() == model.summary()
    pd.testing.assert_frame_equal(
        loaded.forecast(table[:40], ahead=2), model.forecast(table[:40], ahead=2), check_exact=True
    )


def test_a_newer_version_says_so(saved, tmp_path):
    (tmp_path / "new.json").write_text(json.dumps(json.loads(saved.read_text()) | {"version": 99}))
    with pytest.raises(dc.InputError, match="version 99, from a newer decursus"):
        dc.load(tmp_path / "new.json")


@pytest.mark.parametrize("share", [0, 0.1, 0.99])
def test_a_truncated_file_is_called_damaged(saved, tmp_path, share):
    text = saved.read_text()
    (tmp_path / "cut.json").write_text(text[: int(share * len(text))])
    with pytest.raises(dc.InputError, match=r"cut\.json is damaged"):
        dc.load(tmp_path / "cut.json")


@pytest.mark.parametrize(("part", "key"), [("clock", "centre"), ("design", "entry_sd")])
def test_an_absurd_time_is_refused(saved, tmp_path, part, key):
    content = json.loads(saved.read_text())
    content["frame"][part][key] = 1e300
    (tmp_path / "far.json").write_text(json.dumps(content))
    with pytest.raises(dc.InputError, match="time has the wrong size, or an absurd value"):
        dc.load(tmp_path / "far.json")


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data())
def test_any_changed_entry_loads_a_usable_model_or_is_refused(saved, data):
    content = node = json.loads(saved.read_text())
    while True:
        key = data.draw(st.sampled_from(list(node if isinstance(node, dict) else range(len(node)))))
        if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 4))):
            break
        node = node[key]
    node[key] = data.draw(
        st.sampled_from([None, "x", -1, 0, [], {}, [[1], []], float("nan"), 1e300])
    )
    path = saved.with_name("changed.json")
    path.write_text(json.dumps(content))
    try:
        model = dc.load(path)
    except dc.InputError as error:
        assert "changed.json" in str(error)
    else:
        assert model.simulate(subjects=2, spacing=1)[list(model.markers)].notna().all(axis=None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_by_an_editor_loads(model, saved, tmp_path, encoding):
    text = json.dumps(json.loads(saved.read_text()), indent=2, sort_keys=True)
    (tmp_path / "edited.json").write_text(text, encoding, newline="\r\n")
    pd.testing.assert_frame_equal(dc.load(tmp_path / "edited.json").parameters, model.parameters)


@pytest.mark.parametrize("content", [b"[" * 100_000, b"[]", b"ID,TIME\n1,2\n", b"\x80\x04\x95"])
def test_other_files_are_not_models(tmp_path, content):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(dc.InputError, match="not a decursus model"):
        dc.load(tmp_path / "other")


def test_a_folder_is_not_a_model(saved):
    with pytest.raises(dc.InputError, match="Name a file in that folder"):
        dc.load(saved.parent)


@pytest.mark.parametrize("limit", ["MOST_BYTES", "MOST_ENTRIES"])
def test_too_large_a_file_is_refused(saved, monkeypatch, limit):
    monkeypatch.setattr(f"decursus.course.file.{limit}", 100)
    with pytest.raises(dc.InputError, match="more than any model needs"):
        dc.load(saved)


@pytest.mark.parametrize("name", [*range(1, VERSION + 1), "dcm", "bending", "auto"])
def test_a_stored_file_gives_its_own_forecasts(name):
    """Those of each version were saved with these results by the code of their day, with every part
    switched on. Those of the presets were saved by the first release, with their parameters. All
    are of simulated cohorts. Never write them again."""
    model = dc.load(STORED / f"model-{name}.json")
    parameters = pd.read_csv(STORED / f"parameters-{name}.csv", index_col=0)
    found = model.parameters.loc[parameters.index, parameters.columns]
    pd.testing.assert_frame_equal(found, parameters, rtol=1e-3)
    then = pd.read_csv(STORED / f"forecasts-{name}.csv")
    now = model.forecast(STORED / "history.csv", ahead=[-2, 3])
    # Chains part ways on another processor: allow Monte Carlo error, and one step of the score y1.
    slack = 0.12 * (then.upper - then.lower) + (then.marker == "y1")
    for column in ("median", "lower", "upper"):
        assert (abs(now[column] - then[column]) <= slack).all()
