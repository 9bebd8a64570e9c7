name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  run:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 90
    steps:
      - name: Install what the checks take for granted
        run: |
          apt-get update
          apt-get install -y --no-install-recommends bzip2 ca-certificates curl git python3 python3-dev python3-pip python3-venv
          curl --fail --location --output /tmp/keyring.deb https://developer.download.nvidia.com/compute/cuda/repos/debian12/x86_64/cuda-keyring_1.1-1_all.deb
          dpkg --install /tmp/keyring.deb
          apt-get update
          apt-get install -y --no-install-recommends cuda-compiler-13-0 cuda-nvrtc-13-0 libcublas-dev-13-0 libcudnn9-dev-cuda-13 libnccl-dev
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
