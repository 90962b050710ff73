# A tag such as v0.1.0 makes a draft release, and pushes the images to this repository's registry.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  files:
    runs-on: ubuntu-24.04
    container: debian:12
    permissions:
      contents: write
    steps:
      - run: apt-get update && apt-get install --yes build-essential bzip2 ca-certificates curl gh git
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Build
        run: scripts/release
      - name: Check that the tag is the version
        run: test "v$(dist/x86_64/warplight --version | cut -d ' ' -f 2)" = "$GITHUB_REF_NAME"
      - name: Record with each file
        run: |
          export PATH="$PATH:$PWD/.tools/release/bin"
          scripts/test --test integration -- --ignored install::packages
          scripts/test --arch x86_64 --test integration -- --ignored the_released_tarball
          scripts/test --arch aarch64 --test integration -- --ignored the_released_tarball
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*.tar.gz dist/*.whl dist/SHA256SUMS

  images:
    needs: files
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: IMAGE="ghcr.io/${GITHUB_REPOSITORY,,}" TAG="${GITHUB_REF_NAME#v}" docker buildx bake --push images
