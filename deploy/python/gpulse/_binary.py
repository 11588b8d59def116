"""Where the agent's binary is."""

import os


def path() -> str:
    return os.environ.get("GPULSE_BINARY") or os.path.join(os.path.dirname(__file__), "bin", "gpulse")
