# OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 docker compose -f deploy/compose/nvidia.yaml up -d
# It needs the NVIDIA Container Toolkit.
name: gpulse

services:
  gpulse:
    extends: {file: agent.yaml, service: node}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu, utility]}

volumes:
  state:
  cache:
