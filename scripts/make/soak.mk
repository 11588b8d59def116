.PHONY: soak fuzz

SOAK_BINARY ?= $(or $(CARGO_TARGET_DIR),target)/release/gpulse

## Run a day's worth of ticks under trouble, on the release build or on SOAK_BINARY. It takes about 35 minutes.
soak: toolchain $(if $(filter file,$(origin SOAK_BINARY)),release)
	scripts/install-test-tools
	CI=true GPULSE_TEST_BINARY=$(abspath $(SOAK_BINARY)) \
	    cargo test --locked --test e2e soak:: -- --ignored --nocapture --test-threads 1

## Fuzz each parser for FUZZ_SECONDS, then run the property tests with a new seed and FUZZ_CASES cases.
fuzz: toolchain
	tests/fuzz/run $(or $(FUZZ_SECONDS),60) $(or $(FUZZ_CASES),2000)
