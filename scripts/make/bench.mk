.PHONY: bench bench-report

BENCH_TARGET := $(or $(CARGO_TARGET_DIR),target)
# The release that `make bench` compares with.
BASELINE := 892e7bc
BASELINE_BINARY := $(GPULSE_TOOLS)/baseline-$(BASELINE)/bin/gpulse

## Measure the release build beside OpenLIT's collector and all-smi. ONLY names some of the cases.
bench: release $(BASELINE_BINARY)
	scripts/install-bench-tools
	scripts/guest-cargo build --locked --profile guest --target wasm32-unknown-unknown \
		--target-dir $(BENCH_TARGET)/guests --package wide --package gadget
	python3 -B tests/bench/run.py $(BENCH_TARGET)/release/gpulse $(BASELINE_BINARY) \
		$(BENCH_TARGET)/guests/wasm32-unknown-unknown/guest $(ONLY)

$(BASELINE_BINARY):
	cargo install --locked --git file://$(CURDIR) --rev $(BASELINE) gpulse \
		--root $(GPULSE_TOOLS)/baseline-$(BASELINE) --target-dir $(BENCH_TARGET)

## Measure `gpulse report` over fleets of up to 10,000 nodes, or of the sizes in NODES.
bench-report: release
	scripts/install-test-tools stores
	python3 -B tests/bench/fleet.py $(BENCH_TARGET)/release/gpulse $(GPULSE_TOOLS)/stores/victoria-metrics $(NODES)
