"""The `gpulse` command, and `python -m gpulse`."""

import contextlib
import os
import signal
import sys
from pathlib import Path

from . import _binary


def main() -> None:
    # Python ignores these, and a command under `gpulse exec` would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # In the C locale, Python also gives itself this variable.
    with contextlib.suppress(OSError):
        if b"\0LC_CTYPE=" not in b"\0" + Path("/proc/self/environ").read_bytes():
            os.environ.pop("LC_CTYPE", None)
    try:
        os.execv(_binary.path(), ["gpulse", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"gpulse: cannot run {_binary.path()}: {error.strerror}")


if __name__ == "__main__":
    main()
