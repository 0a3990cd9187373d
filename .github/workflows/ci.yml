name: CI

on:
  push:
    branches: [main]
  pull_request:
  # Advisories appear without any change here.
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      # Tests run some of the tools as another user, who may not enter the runner's home.
      TRACER_CI_TOOLS: /opt/tracer-ci
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install the Rust version that built the BPF object
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1.0/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal --component clippy,rustfmt,rust-src \
            --target aarch64-unknown-linux-gnu
          echo "RUSTUP_TOOLCHAIN=$version" >> "$GITHUB_ENV"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Add LLVM's and Mozilla's packages, and the keys of Debian's kernels
        run: |
          codename=$(lsb_release --short --codename)
          curl --fail --silent --show-error https://apt.llvm.org/llvm-snapshot.gpg.key |
            sudo tee /etc/apt/keyrings/llvm.asc > /dev/null
          echo "deb [signed-by=/etc/apt/keyrings/llvm.asc] https://apt.llvm.org/$codename/ llvm-toolchain-$codename-22 main" |
            sudo tee /etc/apt/sources.list.d/llvm.list
          sudo add-apt-repository --yes --no-update ppa:mozillateam/ppa
          sudo apt-get -qq update
          sudo apt-get -qq install --yes debian-archive-keyring
      - name: Run .ci/run
        run: sudo --preserve-env=RUSTUP_TOOLCHAIN,TRACER_CI_TOOLS env "PATH=$PATH" "HOME=$HOME" bash .ci/run

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          command: check advisories
