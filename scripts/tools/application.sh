#!/usr/bin/env bash
# The oldest Python that the wheel supports, and the shells that read the completions.
set -euo pipefail

"$(dirname "$0")/../conda-create" "$GPULSE_TOOLS/application" python=3.9 pip zsh=5.9 fish=4
