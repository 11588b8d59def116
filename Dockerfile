# One image for both vendors. The NVIDIA container runtime adds NVML; AMD cards are read from /sys.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN make release && mkdir -p /empty

FROM ${RUNTIME_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/gpulse /usr/local/bin/
COPY --from=build /empty /plugins
COPY --from=build --chown=65532:65532 /empty /var/cache/gpulse
ENV GPULSE_PLUGINS=/plugins \
    GPULSE_CACHE_DIR=/var/cache/gpulse \
    GPULSE_LISTEN=0.0.0.0:9464 \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=utility
USER 65532:65532
EXPOSE 9464
ENTRYPOINT ["gpulse"]
CMD ["run"]
