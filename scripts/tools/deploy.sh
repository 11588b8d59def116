#!/usr/bin/env bash
# Podman, Helm and Compose, for the tests of the image and of deploy/. Podman runs containers on Linux only.
set -euo pipefail

[[ "$(uname -s)" == Linux ]] || exit 0
"$(dirname "$0")/../conda-create" "$GPULSE_TOOLS/deploy" podman=5.8 runc=1.4 kubernetes-helm=4.2 docker-compose=5.5
