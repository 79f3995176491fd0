name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 90
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/quartile-tidy
          key: build-${{ github.sha }}
          restore-keys: build-
      - run: .ci/run
