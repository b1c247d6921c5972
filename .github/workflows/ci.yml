# Runs .ci/run on every change. A tag such as v0.2.0 also publishes the files of ./dev package as a release.
# docs/contributing/releasing.md says which secrets that needs.
name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # The tests unpack Debian's packages, and start kubelets in namespaces of their own.
    container:
      image: buildpack-deps:bookworm
      options: --privileged --cgroupns host --init --volume /tmp
    steps:
      - name: Install what the test cluster needs
        run: apt-get update && apt-get install --yes --no-install-recommends iproute2 iptables procps
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run ${{ github.ref_type == 'tag' && '--all' || '' }}

  release:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: ./dev build
      - name: Check that the tag is the version
        run: |
          version=$(build/bin/gpuslice-agent --version | cut -d ' ' -f 2)
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but the version is $version. Change the version, or tag v$version."
            exit 1
          fi
      - name: Package and sign
        env:
          COSIGN_PRIVATE_KEY: ${{ secrets.COSIGN_PRIVATE_KEY }}
          COSIGN_PASSWORD: ${{ secrets.COSIGN_PASSWORD }}
        run: >-
          ./dev package --sign-key env://COSIGN_PRIVATE_KEY
          --release-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
