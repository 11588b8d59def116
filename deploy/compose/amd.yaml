# OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 docker compose -f deploy/compose/amd.yaml up -d
name: gpulse

services:
  gpulse:
    extends: {file: agent.yaml, service: node}
    # The cards' readings come from /sys and need no device. With the render nodes, KFD also lists their compute processes.
    devices:
      - /dev/dri:/dev/dri

volumes:
  state:
  cache:
