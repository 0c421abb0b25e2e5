import pandas as pd
import pytest

from decursus import InputError, imaging
from decursus.cli.brain import ListOptions
from decursus.imaging.runtime.results import Destination
from decursus.imaging.scans.listing import read_covariates, read_labels


def listed(tmp_path, text, **options):
    (tmp_path / "list.csv").write_text(text)
    return imaging.read_scans(tmp_path / "list.csv", **options)


def bids(folder, sessions, images=("1/anat/{}_ses-1_T1w.nii.gz", "2/anat/{}_ses-2_T1w.nii")):
    (folder / "participants.tsv").write_text(
        "participant_id\tage\tdx\nsub-01\t60\tAD\nsub-02\t7\tCN"
    )
    for subject in ("sub-01", "sub-02"):
        for image in images:
            file = folder / subject / f"ses-{image.format(subject)}"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
        if sessions:
            (folder / subject / f"{subject}_sessions.tsv").write_text(sessions)
    return folder


def test_rows_are_ordered_and_paths_start_from_the_table(tmp_path):
    text = "My study\n\nID;Age;Path;dx\n010;71,5;b\\2.nii;AD\n007;60;a.nii;CN\n010;70;b\\1.nii;AD\n"
    scans = listed(tmp_path, text + "007;61;;CN\n", subject="id", time="age")
    assert scans.table[["subject", "time", "path", "dx"]].to_numpy().tolist() == [
        ["007", 60, str(tmp_path / "a.nii"), "CN"],
        ["010", 70, str(tmp_path / "b/1.nii"), "AD"],
        ["010", 71.5, str(tmp_path / "b/2.nii"), "AD"],
    ]
    assert (scans.unit, scans.origin) == ("years", "birth")
    assert scans.notes == ("Left out 1 row(s) with no file in 'path'.",)


def test_dates_become_ages(tmp_path):
    text = "subject,time,path,born\n1,2020-01-01,a.nii,1950-01-01\n1,2021-01-01,b.nii,\n"
    assert listed(tmp_path, text, birth="born").table["time"].round(2).tolist() == [70, 71]


def test_a_missing_column_is_named_with_its_option(tmp_path):
    with pytest.raises(InputError, match=r"no column 'path'.*--path.*subject, time, file"):
        listed(tmp_path, "subject,time,file\n1,1,a.nii\n")


def test_any_labels_give_distinct_file_names():
    table = pd.DataFrame({"subject": ["a", "A", "../a", "李"], "time": 1, "path": list("wxyz")})
    stems = imaging.read_scans(table).stems
    assert len({stem.lower() for stem in stems}) == 4
    assert all(stem.removeprefix("sub-").isalnum() and stem.isascii() for stem in stems)


def test_covariates_are_numbers_or_indicators(tmp_path):
    text = "subject,time,path,sex,icv\n1,1,a,F,1.5\n1,2,b,,\n2,1,c,M,1.25\n3,1,d,M,{}\n"
    found = read_covariates(listed(tmp_path, text.format(2)), ["sex", "icv"])
    assert found.to_dict("list") == {"sex=M": [0, 0, 1, 1], "icv": [1.5, 1.5, 1.25, 2]}
    with pytest.raises(InputError, match="'icv' is missing for subject 3"):
        read_covariates(listed(tmp_path, text.format("n/a")), ["icv"])


def test_a_group_is_the_same_however_its_letters_are_encoded(tmp_path):
    text = "subject,time,path,dx\n1,1,a,sévère\n2,1,b,se\u0301ve\u0300re\n3,1,c,None\n"
    assert read_labels(listed(tmp_path, text), "dx").tolist() == ["sévère", "sévère", "None"]


def test_bids_times_come_from_the_sessions(tmp_path):
    scans = imaging.read_scans(bids(tmp_path, "session_id\tage\nses-2\t72\nses-1\t70.5\n"))
    assert scans.table["time"].tolist() == [70.5, 72, 70.5, 72]
    assert scans.table["dx"].tolist() == ["AD", "AD", "CN", "CN"]
    assert scans.stems == ["sub-01", "sub-02"]
    dated = "session_id\tacq_time\nses-1\t2020-01-01T10:00:00\nses-2\t2022-01-01T09:00:00\n"
    scans = imaging.read_scans(bids(tmp_path, dated))
    assert scans.table["time"].round(2).tolist() == [60, 62, 7, 9]
    scans = imaging.read_scans(tmp_path, time="acq_time")
    assert scans.table["time"].round(2).tolist() == [0, 2, 0, 2]
    assert scans.origin == "the first visit"


def test_a_session_without_a_time_does_not_take_the_participants_age(tmp_path):
    scans = imaging.read_scans(bids(tmp_path, "session_id\tage\nses-1\t70\n"))
    assert scans.table["time"].tolist() == [70, 70]
    assert "Left out 2 row(s) with no 'age'" in scans.notes[0]


def test_bids_that_leaves_times_or_scans_in_doubt_is_refused(tmp_path):
    with pytest.raises(InputError, match="ses-02 are not times"):
        imaging.read_scans(bids(tmp_path, None))
    with pytest.raises(InputError, match=r"'89\+' in row sub-01/ses-2"):
        imaging.read_scans(bids(tmp_path, "session_id\tage\nses-1\t88\nses-2\t89+\n"))
    with pytest.raises(InputError, match="different kinds of scan"):
        imaging.read_scans(bids(tmp_path, None, ["1/anat/{}_ses-1_ce-gad_T1w.nii"]))


def test_two_runs_at_each_visit_are_not_two_markers():
    rows = [(who, age, echo) for who in "abcd" for age in (70, 71) for echo in ("one", "two")]
    table = pd.DataFrame(rows, columns=["subject", "time", "echo"])
    table["path"] = [f"{k}.nii" for k in table.index]
    assert len(imaging.read_scans(table).table) == 16


def test_a_mistyped_time_is_refused_once_and_can_be_trusted(tmp_path):
    ages = [f"{k},{60 + k + visit},{k}-{visit}.nii,軽度" for k in range(9) for visit in range(3)]
    text = "\n".join(["subject,time,path,dx", *ages, "8,710,late.nii,軽度"])
    (tmp_path / "scans.csv").write_text(text, encoding="shift_jis")
    with pytest.raises(InputError, match=r"'710'.*--trust"):
        ListOptions(encoding="shift_jis").read(tmp_path / "scans.csv")
    coded = ListOptions(encoding="shift_jis", missing=["time=710"]).read(tmp_path / "scans.csv")
    assert (len(coded.table), coded.table["dx"][0]) == (27, "軽度")
    trusted = ListOptions(encoding="shift_jis", trust=["time"]).read(tmp_path / "scans.csv")
    target = Destination.claim(tmp_path / "out", "register", [])
    with target.workspace(None):
        target.publish({"key": "", "notes": [], **trusted.describe()}, [], scans=trusted.table)
    assert imaging.read_scans(target.folder).table["time"].max() == 710
