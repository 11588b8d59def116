#!/usr/bin/env bash
set -euo pipefail

"$GPULSE_TOOLS/lint/bin/mypy" --strict --cache-dir "$GPULSE_TOOLS/mypy-cache" tests/bench
