#!/usr/bin/env bash
# The fuzzer is no member of the workspace. This also notices when a file that it includes has moved.
set -euo pipefail

cargo fmt --manifest-path tests/fuzz/Cargo.toml --check
cargo clippy --locked --manifest-path tests/fuzz/Cargo.toml --target-dir "${CARGO_TARGET_DIR:-target}/fuzz" -- -D warnings
