apiVersion: v2
name: gpulse
description: GPU telemetry for NVIDIA and AMD, whose metrics are defined by sandboxed WebAssembly plugins
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [gpu, nvidia, amd, opentelemetry, prometheus]
