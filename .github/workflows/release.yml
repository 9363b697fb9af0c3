# For a tag such as v1.2.3: builds the packages, tests them and attaches them to a draft release.
name: Release

on:
  push:
    tags:
      - v[0-9]*

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    # The packages need this system's libraries or later ones, so it is the oldest that is supported.
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build
        run: |
          .ci/setup build
          cargo build --locked --release
      - name: Check that the tag is the version
        run: test "$(target/release/rackplan --version)" = "rackplan ${GITHUB_REF_NAME#v}"
      - name: Package, install and try
        run: |
          git config --global --add safe.directory "$PWD"
          packaging/dist target/release/rackplan target/dist
          tests/packages.sh target/dist
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/dist
          if-no-files-found: error

  advisories:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          command: check advisories

  publish:
    needs: [build, advisories]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: dist
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
