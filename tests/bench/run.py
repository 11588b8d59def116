#!/usr/bin/env python3
"""Measures gpulse, and its peers, on a fake driver. Prints a Markdown table; a missed target is no error."""

import argparse
import fcntl
import os
import socket
import struct
import sys
import tempfile
from pathlib import Path

from cases import CASES
from rig import Rig

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def isolate() -> None:
    """all-smi listens on every address, so everything runs in a network that has only loopback."""
    if not os.environ.get("GPULSE_BENCH_ISOLATED"):
        command = ["unshare", "--user", "--map-root-user", "--net", sys.executable, "-B", *sys.argv]
        os.execvpe("unshare", command, {**os.environ, "GPULSE_BENCH_ISOLATED": "1"})
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of gpulse")
    parser.add_argument("baseline", type=Path, help="a release build of the version to compare with")
    parser.add_argument("guests", type=Path, help="the folder with `wide` and `gadget` of tests/plugins, built")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}; choose from {', '.join(CASES)}")
    isolate()
    print(f"{os.cpu_count()} cores, with a load of {os.getloadavg()[0]:.1f} at the start.\n")
    print("| Measure | Result | Target | |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(arguments.binary, arguments.baseline, arguments.guests, Path(folder))
        try:
            rig.warm()
            for case in arguments.cases or CASES:
                for what, figure, target, met in CASES[case](rig):
                    verdict = {True: "met", False: "**missed**", None: ""}[met]
                    print(f"| {what} | {figure} | {target} | {verdict} |", flush=True)
        finally:
            rig.close()


if __name__ == "__main__":
    main()
