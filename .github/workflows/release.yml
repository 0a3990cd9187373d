name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version, as the Action expects
        run: grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Install Rust, the tools, and the glibc whose source apt has
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1.0/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal
          echo "RUSTUP_TOOLCHAIN=$version" >> "$GITHUB_ENV"
          sudo sed -i 's/^Types: deb$/Types: deb deb-src/' /etc/apt/sources.list.d/ubuntu.sources
          sudo apt-get -qq update
          sudo apt-get -qq install --yes --no-install-recommends fish libc6-dev python3-{pytest,venv,wheel} umoci zip zsh
      - name: Build the packages, and try each
        run: sudo --preserve-env=RUSTUP_TOOLCHAIN env "PATH=$PATH" "HOME=$HOME" bash .ci/package
      - name: Add glibc's source, as its licence asks
        run: |
          cp -r target/dist "$RUNNER_TEMP/dist"
          cd "$RUNNER_TEMP/dist"
          mv SHA256SUMS "$(uname -m).sums"
          apt-get source --download-only "glibc=$(dpkg-query --show --showformat="\${source:Version}" libc6-dev)"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.runner }}
          path: ${{ runner.temp }}/dist

  github:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
      - name: Push one image for both architectures
        run: |
          podman login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<< "$GH_TOKEN"
          podman manifest create both
          for image in tracer-*-oci.tar; do podman manifest add both "oci-archive:$image"; done
          podman manifest push --all both "docker://ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
      - name: Publish the files
        run: |
          cat ./*.sums > SHA256SUMS && rm ./*.sums
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*

  pypi:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
      - run: mkdir dist && mv ./*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1
