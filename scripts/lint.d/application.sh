#!/usr/bin/env bash
# Checks the Python package's types, and the packaging. scripts/lint has run ruff.
set -euo pipefail

linters=$GPULSE_TOOLS/lint/bin
"$linters/mypy" --strict --cache-dir "$GPULSE_TOOLS/mypy-cache" deploy/python/gpulse scripts/dist
"$linters/shellcheck" deploy/debian/{postinst,prerm,postrm}
