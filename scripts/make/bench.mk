.PHONY: bench

BENCH_TARGET := $(or $(CARGO_TARGET_DIR),target)

## Measure the release build beside OpenLIT's collector and all-smi. ONLY names some of the cases.
bench: release
	scripts/install-bench-tools
	scripts/guest-cargo build --locked --profile guest --target wasm32-unknown-unknown \
		--target-dir $(BENCH_TARGET)/guests --package wide
	python3 -B tests/bench/run.py $(BENCH_TARGET)/release/gpulse \
		$(BENCH_TARGET)/guests/wasm32-unknown-unknown/guest/wide.wasm $(ONLY)
