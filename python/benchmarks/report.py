"""Prints the tables of a finished run, and draws its chart. It needs no GPU.

python python/benchmarks/report.py results.json --chart results.svg
"""

import argparse
import sys
from pathlib import Path

from reports import chart, tables
from reports.results import Record


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("json", type=Path, help="as run.py wrote it")
    parser.add_argument("--chart", type=Path, help="write the chart here, as SVG")
    options = parser.parse_args()
    try:
        record = Record.load(options.json)
    except (OSError, ValueError, TypeError, KeyError) as error:
        sys.exit(f"cannot read {options.json} as the results of run.py: {error}")
    print(tables.markdown(record))
    if options.chart:
        options.chart.write_text(chart.svg(record))


if __name__ == "__main__":
    main()
