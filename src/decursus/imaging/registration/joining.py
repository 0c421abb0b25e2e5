"""New scans for a study that is already registered."""

from decursus.imaging.runtime.results import Results
from decursus.imaging.scans.listing import Scans, read_scans


def with_earlier_visits(scans: Scans, study: Results) -> Scans:
    """A new visit is measured against its subject's others, so those are registered with it."""
    earlier = read_scans(study.folder)
    scans.check_clock(earlier)
    table = earlier.table.drop(columns="affine", errors="ignore")
    table["path"] = study.table("checks")["scan"]
    return scans.joined(table)
