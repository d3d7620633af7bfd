"""The benchmarks' command line. Run from the repository's root: python -m benchmarks [SECTION ...]"""

import argparse
import inspect
import platform
from importlib import import_module

import numpy  # noqa: F401  Loads the BLAS library that is reported.
import psutil
from threadpoolctl import threadpool_info

SECTIONS = (
    "headline",
    "search",
    "estimators",
    "features",
    "loading",
    "paper",
    "scaling",
    "published",
    "tall",
    "searchlight",
    "calibration",
    "honesty",
    "familywise",
    "bootstrap",
)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time tlbench against its baselines.")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; default: all")
    parser.add_argument("--input", action="append", dest="inputs", help="only this input, where a section has several")
    parser.add_argument("--method", action="append", dest="methods", help="only this method")
    parser.add_argument("--datasets", type=int, dest="dataset_count", help="simulated datasets for each case")
    arguments = vars(parser.parse_args())
    if unknown_sections := set(arguments["sections"]) - set(SECTIONS):
        parser.error(f"unknown section: {', '.join(unknown_sections)}")
    return arguments


def describe_machine():
    memory_gib = psutil.virtual_memory().total / 2**30
    blas = ", ".join(f"{pool['internal_api']} {pool.get('architecture', '')}" for pool in threadpool_info())
    hardware = f"{platform.machine()}, {psutil.cpu_count()} cores, {memory_gib:.0f} GiB"
    return f"{hardware}, Python {platform.python_version()}, {blas}"


def main():
    arguments = parse_arguments()
    print(describe_machine())
    for section in arguments["sections"] or SECTIONS:
        run_section = import_module(f"benchmarks.{section}").run_section
        parameters = inspect.signature(run_section).parameters
        run_section(**{name: arguments[name] for name in parameters if arguments.get(name)})


if __name__ == "__main__":
    main()
