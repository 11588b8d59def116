"""The `gpulse` command, and `python -m gpulse`."""

import os
import signal
import sys

from . import _binary


def main() -> None:
    # Python ignores these, and a command under `gpulse exec` would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(_binary.path(), ["gpulse", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"gpulse: cannot run {_binary.path()}: {error.strerror}")


if __name__ == "__main__":
    main()
