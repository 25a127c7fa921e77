"""Dataset files for the public tables that the benchmarks use.

The ranges are round figures based on what a column means. The categories of these tables are
published with them, so they are read from the rows here, which a private table must never do.
"""

import json

CENSUS = {
    "age": [0, 100],
    "fnlwgt": [0, 1_500_000],
    "education-num": [1, 16],
    "capital-gain": [0, 100_000],
    "capital-loss": [0, 5000],
    "hours-per-week": [0, 100],
}
HEALTH = {
    "Age": [0, 80],
    "Weight": [0, 250],
    "Height": [50, 220],
    "BMI": [10, 70],
    "Pulse": [30, 180],
    "BPSysAve": [60, 240],
    "BPDiaAve": [0, 140],
    "TotChol": [1, 15],
    "SleepHrsNight": [0, 14],
}


def write_schema(path, frame, ranges):
    lines = ["epsilon = 1"]
    for name in frame:
        listed = sorted(set(frame[name].dropna().astype(str)) - {"?", ""})
        lines.append(f"[columns.{json.dumps(name)}]")
        lines.append(
            f"range = {ranges[name]}" if name in ranges else f"categories = {json.dumps(listed)}"
        )
    path.write_text("\n".join(lines))
    return path
