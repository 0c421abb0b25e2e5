"""SPSS, Stata and SAS files, in which a date is a number and only its format says of what."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from decursus.cohort import limits
from decursus.cohort.columns import EPOCH, STATA_AND_SAS

PACKAGES = {
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}
_SECOND, _DAY = 1e3, 864e5  # in milliseconds
_SAS_ZERO, _SPSS_ZERO = np.datetime64("1960-01-01", "ms"), np.datetime64("1582-10-14", "ms")
_SAS_DATETIMES = (
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|([BE]|IS)8601(D[TNXZ]|LX)"
    r"|NLDATM\w*|[A-Z]{3}DFDT"
)
_SAS_DATES = (
    r"DATE|DAY|DOWNAME|JULDAY|JULIAN|MINGUO|NENGO|MONNAME|MONTH|MONYY|QTRR?|YEAR|YYMON|WEEKDAY"
    r"|WEEK[UVW]|YYWEEK[UVW]|(WEEK|WORD)DAT[EX]|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?"
    r"|([BE]|IS)8601DA|NLDATE\w*|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)"
)
_SAS_DURATIONS = r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|([BE]|IS)8601TM"
_SPSS_DATES = r"[AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR"
_MONTHS_IN = {"m": 1, "q": 3, "h": 6, "y": 12}
_STATA_WEEKS = 52  # a year, of which the last is longer
_LATEST = 3e14  # milliseconds: some 9,500 years, beyond which lie only codes


def read_statistics(path: Path, encoding: str | None) -> pd.DataFrame:
    import pyreadstat

    kind = PACKAGES[path.suffix.lower()]
    read = getattr(pyreadstat, f"read_{kind}")
    # Other files record their encoding, and Stata's have been UTF-8 since version 14.
    text = {"encoding": encoding} if encoding and kind == "xport" else {}
    about = read(str(path), metadataonly=True, **text)[1]
    limits.check_size(about.number_rows or 0, about.number_columns)
    most = 0 if about.number_rows else limits.MAX_ROWS + 1
    # The library converts only the formats on its list, and leaves the others as bare numbers.
    frame = read(str(path), row_limit=most, disable_datetime_conversion=True, **text)[0]
    limits.check_size(*frame.shape)  # some formats do not record their length
    convert = {"dta": _stata, "sav": _spss, "por": _spss}.get(kind, _sas)
    for name, style in about.original_variable_types.items():
        if style and about.readstat_variable_types[name] != "string":
            times = convert(frame[name].to_numpy(float, na_value=np.nan), style)
            if times is not None:
                frame[name] = times
    if convert is not _spss:
        frame.attrs[EPOCH] = STATA_AND_SAS
    return frame


def _stata(numbers: np.ndarray, style: str) -> np.ndarray | None:
    match = re.match(r"%-?(?:t([cCdwmqhy])|d)", style)
    if not match:
        return None
    unit = match[1] or "d"
    if unit in "cCd":  # %tC counts leap seconds too, which come to under a minute
        return _SAS_ZERO + _duration(numbers * (_DAY if unit == "d" else 1))
    if unit == "w":
        years, weeks = np.divmod(np.floor(numbers), _STATA_WEEKS)
        return _month(12 * years) + _duration(weeks * 7 * _DAY)
    return _month(np.floor(numbers - 1960 if unit == "y" else numbers) * _MONTHS_IN[unit])


def _sas(numbers: np.ndarray, style: str) -> np.ndarray | None:
    name = style.upper().rstrip("0123456789.")
    if re.fullmatch(_SAS_DATETIMES, name):
        return _SAS_ZERO + _duration(numbers * _SECOND)
    if re.fullmatch(_SAS_DATES, name):
        return _SAS_ZERO + _duration(numbers * _DAY)
    return _duration(numbers * _SECOND) if re.fullmatch(_SAS_DURATIONS, name) else None


def _spss(numbers: np.ndarray, style: str) -> np.ndarray | None:
    name = style.upper().rstrip("0123456789.")
    if re.fullmatch(_SPSS_DATES, name):
        return _SPSS_ZERO + _duration(numbers * _SECOND)
    return _duration(numbers * _SECOND) if re.fullmatch("[DM]?TIME", name) else None


def _duration(milliseconds: np.ndarray) -> np.ndarray:
    return np.round(np.clip(milliseconds, -_LATEST, _LATEST)).astype("timedelta64[ms]")


def _month(since_1960: np.ndarray) -> np.ndarray:
    return (np.datetime64("1960-01") + since_1960.astype("timedelta64[M]")).astype("datetime64[ms]")
