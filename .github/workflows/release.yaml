name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Go takes the version from the tags.
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false # A release is compiled from nothing but its source.
      - run: make unit
      - run: make dist
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/devload_* dist/checksums.txt
        env:
          GH_TOKEN: ${{ github.token }}
