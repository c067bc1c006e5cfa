"""Reading speed of each file format, beside Polars alone, on simulated pairs.

python benchmarks/files.py [ROWS]
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from streamwatch.events.mapping import wanted
from streamwatch.settings.root import Settings
from streamwatch.sources.files import Files

ALONE = {".parquet": pl.read_parquet, ".csv": pl.read_csv, ".jsonl": pl.read_ndjson}


def write(folder, rows):
    noise, row = np.random.default_rng(0), pl.int_range(rows)
    frame = pl.select(
        experiment=pl.format("experiment-{}", row % 50),
        id=pl.format("e{}", row),
        timestamp=1_700_000_000_000 + row,
        score_a=noise.random(rows).round(6),
        score_b=noise.random(rows).round(6),
    )
    frame.write_parquet(folder / "pairs.parquet")
    frame.write_csv(folder / "plain.csv")
    frame.write_csv(folder / "quoted.csv", quote_style="non_numeric")
    spelt = pl.from_epoch("timestamp", "ms").dt.strftime("%d.%m.%Y %H:%M:%S")
    frame.with_columns(spelt).write_csv(folder / "spreadsheet.csv", separator=";", decimal_comma=True)
    frame.write_ndjson(folder / "pairs.jsonl")


def measure(path):
    settings, wall, cpu = Settings(), time.perf_counter(), time.process_time()
    files = Files([str(path)], settings, lambda origin: wanted(settings, origin))
    rows = sum(table.frame.height for table in files)
    files.sha256()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    result = {"file": path.name, "rows/s": round(rows / wall), "rows/CPU s": round(rows / cpu)}
    result["peak MB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    if path.stem != "spreadsheet":
        cpu = time.process_time()
        ALONE[path.suffix](path)
        result["Polars alone, rows/CPU s"] = round(rows / (time.process_time() - cpu))
    print(json.dumps(result))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", folder, rows]:
            write(Path(folder), int(rows))
        case ["measure", path]:
            measure(Path(path))
        case given:
            # Each step has a process of its own, so that its peak memory is its own.
            with tempfile.TemporaryDirectory() as folder:
                subprocess.run(
                    [sys.executable, __file__, "write", folder, *(given or ["10000000"])], check=True
                )
                for path in sorted(Path(folder).iterdir()):
                    subprocess.run([sys.executable, __file__, "measure", path], check=True)
