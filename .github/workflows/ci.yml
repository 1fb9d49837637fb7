name: ci
on: [push, pull_request]
permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup default stable
      # scripts/python-env uses micromamba to install the CPU build of PyTorch.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  # This job runs the NEON kernels, builds the Metal backend, and compiles its kernels.
  macos:
    runs-on: macos-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup default stable
      - run: |
          for file in kernels/metal/*.metal; do
            xcrun -sdk macosx metal -include kernels/metal/prelude.h -c "$file" -o "$RUNNER_TEMP/kernels.air"
          done
      - run: cargo clippy --release --locked --features metal --all-targets -- -D warnings
      - run: cargo test-checked --features metal
