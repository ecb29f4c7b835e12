version: "2"

run:
  build-tags: [integration, soak, conformance]
  allow-serial-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck and unused.
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - forbidigo
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - godox
    - intrange
    - makezero
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - noctx
    - nolintlint
    - predeclared
    - reassign
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  settings:
    # Imports point one way: cmd, internal/cli, features, pkg, leaves.
    # Each `deny` is a prefix, and the `allow` entries are its exceptions.
    depguard:
      rules:
        main:
          list-mode: lax
          files: ["**/cmd/devload/**"]
          allow: [github.com/devload/devload/internal/cli$]
          deny:
            - pkg: github.com/devload/devload/
              desc: cmd/devload imports only internal/cli
        cli:
          list-mode: lax
          files: [$all, "!**/cmd/devload/**", "!**/internal/cli/**"]
          deny:
            - pkg: github.com/devload/devload/internal/cli
              desc: only cmd/devload imports internal/cli
        detect:
          list-mode: lax
          files: ["**/pkg/detect/**"]
          allow: [github.com/devload/devload/pkg/detect]
          deny:
            - pkg: github.com/devload/devload/pkg
              desc: pkg/detect imports no other package of pkg/
        image:
          list-mode: lax
          files: ["**/pkg/image/**"]
          allow: [github.com/devload/devload/pkg/image]
          deny:
            - pkg: github.com/devload/devload/pkg
              desc: pkg/image imports no other package of pkg/
        build:
          list-mode: lax
          files: ["**/pkg/build/**"]
          allow:
            - github.com/devload/devload/pkg/build
            - github.com/devload/devload/pkg/image
          deny:
            - pkg: github.com/devload/devload/pkg
              desc: of pkg/, pkg/build imports only pkg/image
        loaders:
          list-mode: lax
          files: ["**/pkg/loaders/**"]
          allow:
            - github.com/devload/devload/pkg/detect
            - github.com/devload/devload/pkg/image
            - github.com/devload/devload/pkg/loaders
          deny:
            - pkg: github.com/devload/devload/pkg
              desc: of pkg/, pkg/loaders imports only pkg/detect and pkg/image
        leaves:
          list-mode: lax
          files:
            - "**/internal/atomicfile/**"
            - "**/internal/cache/**"
            - "**/internal/engine/**"
            - "**/internal/fanout/**"
            - "**/internal/kube/**"
            - "**/internal/noderuntime/**"
            - "**/internal/ociarchive/**"
            - "**/internal/problem/**"
            - "**/internal/reach/**"
            - "**/internal/receiver/**"
            - "**/internal/registry/**"
            - "**/internal/spool/**"
            - "**/internal/wasm/**"
            - "**/internal/yamlfile/**"
          deny:
            - pkg: github.com/devload/devload/pkg
              desc: a leaf never imports pkg/
    errcheck:
      check-type-assertions: true
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
        - pattern: ^(fmt\.Print(f|ln)?|print|println)$
          msg: write to the stream that was passed in
        - pattern: ^(os\.Exit|log\.Fatal(f|ln)?)$
          msg: return an error; only main exits
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true

  exclusions:
    rules:
      # A writer's Close is checked where it is called; the deferred one only frees it.
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\('
      - linters: [forbidigo]
        path: (^|/)(main(_\w+)?|example\w*_test)\.go$

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/devload/devload]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
