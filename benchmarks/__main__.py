"""`python -m benchmarks NAME [--json] [--quick]`: a benchmark is a module here with `run_benchmark(scratch, quick)`."""

import argparse
import importlib
import json
import tempfile
from pathlib import Path

from rich.pretty import pprint

NAMES = ("perception", "media", "cost", "checks", "release", "loader", "scale", "commands", "kernels", "local")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("--json", action="store_true", help="print the figures as one JSON object on the last line")
    parser.add_argument("--quick", action="store_true", help="a smaller run, to try the benchmark itself")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="avhub-benchmark-") as scratch:
        figures = importlib.import_module(f"benchmarks.{options.name}").run_benchmark(Path(scratch), options.quick)
    if options.json:
        print(json.dumps(figures))
    else:
        pprint(figures, expand_all=True)


if __name__ == "__main__":
    main()
