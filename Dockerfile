# The stages that docker-bake.hcl builds. See docs/deploy.md.

ARG PYTORCH_IMAGE=pytorch/pytorch:2.9.1-cuda13.0-cudnn9-runtime

# Cross-compiles on the builder's own architecture. No CUDA toolkit takes part.
FROM --platform=$BUILDPLATFORM mambaorg/micromamba:2.3.2 AS build
# hadolint ignore=DL3002
USER 0
WORKDIR /source
COPY scripts scripts
RUN scripts/install-tools release maturin qemu
COPY . .
ARG TARGETARCH
RUN --mount=type=cache,target=/source/target,sharing=locked \
    --mount=type=cache,target=/root/.cargo/registry,sharing=locked \
    case "$TARGETARCH" in amd64) arch=x86_64 ;; arm64) arch=aarch64 ;; *) arch=$TARGETARCH ;; esac \
    && scripts/release --output /dist "$arch" \
    && mkdir /tree \
    && tar --extract --strip-components 1 --directory /tree --file /dist/*.tar.gz

# The tarball and the wheel, for `--output`.
FROM scratch AS export
COPY --from=build /dist/*.tar.gz /dist/*.whl /

# The command, for the collector.
FROM gcr.io/distroless/base-nossl-debian12:nonroot AS command
COPY --from=build /tree/bin/warplight /usr/bin/
COPY --from=build /tree/share/warplight/LICENSE* /usr/share/warplight/
ENTRYPOINT ["/usr/bin/warplight"]

# To be run on a GPU. It fails unless PyTorch's kernels are recorded under their range.
FROM ${PYTORCH_IMAGE} AS pytorch-test
WORKDIR /test
COPY --from=build /dist/*.whl tests/gpu/installed.sh tests/gpu/programs/gpt.py tests/gpu/programs/matmul.py ./
RUN python -m pip install --no-cache-dir --no-index ./*.whl
CMD ["./installed.sh", "matmul", "python", "matmul.py", "10"]

# The agent, under its own name and parcagpu's, and a `cp` for init containers.
FROM busybox:1.37.0-musl AS runtime
COPY --from=build /tree/lib/ /usr/lib/
COPY --from=build /tree/share/warplight/LICENSE* /usr/share/warplight/
USER 65532:65532
