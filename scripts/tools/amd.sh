#!/usr/bin/env bash
# The real ROCm SMI library and AMD's `rocm-smi`, in a current and an old release. Both are built for x86-64 only.
set -euo pipefail

[[ "$(uname -sm)" == "Linux x86_64" ]] || exit 0
for version in 7.0.2 5.7.1; do
    "$(dirname "$0")/../conda-create" "$GPULSE_TOOLS/rocm-smi-$version" "rocm-smi=$version" python=3.12
done
