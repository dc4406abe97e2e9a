---
name: CI

"on":
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: debian:12
      # Servers over SSH and the offline install need namespaces; killed tools need a process 1 that reaps them.
      options: --privileged --init
    strategy:
      fail-fast: false
      matrix:
        targets:
          - demo test
          - sanity-full
          # The rest of test-matrix: make test is its 2.19 row.
          - matrix-2.15
          - matrix-2.17
          - matrix-2.22
          - test-dist
          - test-peers
    env:
      LANG: C.UTF-8
      NO_SKIP: "1"
      REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
    steps:
      - name: Install what the actions need
        run: apt-get update -qq && apt-get install -y -qq --no-install-recommends bzip2 ca-certificates curl git procps
      - uses: actions/checkout@v4
      - name: Install micromamba, which fetches the other Pythons
        if: startsWith(matrix.targets, 'matrix-')
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install the Debian packages
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          .ci/install
      - run: make ${{ matrix.targets }} </dev/null

  docker:
    name: Real Docker saves and loads an image
    # Not in a container, so that it has the runner's own daemon.
    runs-on: ubuntu-latest
    timeout-minutes: 15
    env:
      NPUOPS_TEST_DOCKER: "1"
    steps:
      - uses: actions/checkout@v4
      - run: make .venv/test.installed
      # As root, since the free space is read in Docker's own directory.
      - run: sudo -E .venv/bin/pytest -q tests/consumers/test_image_copies.py -k docker
