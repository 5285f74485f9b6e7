"""The command-line options of the latency suite."""

import argparse
from dataclasses import dataclass
from pathlib import Path

LATENCY_SUITE = "latency"
LATENCY_SAMPLE_SECONDS = 0.04


@dataclass(frozen=True)
class LatencyOptions:
    device_selector: str | None = None
    should_prepare_net: bool = True
    other_library_path: Path | None = None


def add_latency_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(f"options of --contest {LATENCY_SUITE}")
    group.add_argument("--device", help="the selector for clmlp_device_open")
    group.add_argument("--no-prepare", action="store_true", help="omit clmlp_net_prepare")
    group.add_argument("--other-library", type=Path, help="a second libclmlp.so to time")


def get_latency_options(
    parser: argparse.ArgumentParser, arguments: argparse.Namespace
) -> LatencyOptions:
    options = LatencyOptions(arguments.device, not arguments.no_prepare, arguments.other_library)
    if arguments.suite != LATENCY_SUITE and options != LatencyOptions():
        parser.error(f"--device, --no-prepare and --other-library need --contest {LATENCY_SUITE}")
    return options
