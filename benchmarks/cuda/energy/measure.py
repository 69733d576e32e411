"""Measure the n-body versions on this machine's GPU, in about three minutes. Run `make` first.

    python measure.py FOLDER      writes nbody-all.csv and nbody-subset.csv, and the readings in their order

The subset's single-precision runs on the largest inputs repeat a quarter of the 128, which gives the noise.
"""

import csv
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

from versions import SWITCHES, Version, everything, subset

SETTLE_S, UPDATES = 0.12, 3
NAMES = list(dict.fromkeys(name for names in SWITCHES.values() for name in names))
COLUMNS = ["code", "bodies", "precision", *NAMES, "repeat", "time_s", "power_w", "energy_j", "sm_mhz"]


def write(path: Path, readings: list[dict[str, str]], wanted: list[Version]) -> None:
    repeats: Counter[Version] = Counter()
    with path.open("w", newline="") as file:
        table = csv.DictWriter(
            file, [*COLUMNS, "force_error [fraction]"], extrasaction="ignore", lineterminator="\n"
        )
        table.writeheader()
        for reading in sorted(readings, key=lambda reading: Version.parse(reading["version"])):
            if (version := Version.parse(reading["version"])) in wanted:
                repeats[version] += 1
                own = {"repeat": repeats[version], "force_error [fraction]": reading["force_error"]}
                table.writerow(version._asdict() | version.switches | reading | own)


def main(folder: Path) -> None:
    # Shuffled, so that the card's warming is not taken for a switch's effect.
    plan = [*everything(), *subset()]
    random.Random(1).shuffle(plan)
    log = folder / "nbody-readings.csv"
    with log.open("w") as file:
        program = [Path(__file__).resolve().with_name("nbody"), "--measure", SETTLE_S, UPDATES, *plan]
        subprocess.run(list(map(str, program)), stdout=file, check=True)
    readings = list(csv.DictReader(log.read_text().splitlines()))
    write(folder / "nbody-all.csv", readings, everything())
    write(folder / "nbody-subset.csv", readings, subset())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
