version: "2"

run:
  build-tags: [integration, conformance, nerdctl, wine]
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
    - lll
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
    # A folder tells its floor, and imports only point down. docs/architecture.md shows the floors.
    depguard:
      rules:
        cmd:
          list-mode: lax
          files: ["**/cmd/devload/**"]
          allow:
            - github.com/devload/devload/internal/cli
          deny: &the-rest
            - pkg: github.com/devload/devload
              desc: imports only point down; see the floors in docs/architecture.md
        top:
          list-mode: lax
          files: ["${config-path}/*.go", "**/internal/cli/**", "!$test"]
          allow:
            - github.com/devload/devload/internal/app/
            - github.com/devload/devload/internal/load
            - github.com/devload/devload/pkg/
            - github.com/devload/devload/internal/driver/
            - github.com/devload/devload/internal/base/
          deny: *the-rest
        app:
          list-mode: lax
          files: ["**/internal/app/**", "!$test"]
          allow:
            - github.com/devload/devload/internal/app/
            - github.com/devload/devload/internal/load
            - github.com/devload/devload/pkg/
            - github.com/devload/devload/internal/driver/
            - github.com/devload/devload/internal/base/
          deny: *the-rest
        front:
          list-mode: lax
          files: ["**/pkg/loaders/**", "!$test"]
          allow:
            - github.com/devload/devload/internal/load
            - github.com/devload/devload/pkg/
            - github.com/devload/devload/internal/driver/
            - github.com/devload/devload/internal/base/
          deny: *the-rest
        load:
          list-mode: lax
          files: ["**/internal/load/**", "!$test"]
          allow:
            - github.com/devload/devload/internal/load/
            - github.com/devload/devload/pkg/
            - github.com/devload/devload/internal/driver/
            - github.com/devload/devload/internal/base/
          deny: &the-front-and-the-rest
            - pkg: github.com/devload/devload/pkg/loaders
              desc: pkg/loaders is the front of internal/load, and lies above it
            - pkg: github.com/devload/devload
              desc: imports only point down; see the floors in docs/architecture.md
        pkg:
          list-mode: lax
          files: ["**/pkg/**", "!**/pkg/loaders/**", "!$test"]
          allow:
            - github.com/devload/devload/pkg/
            - github.com/devload/devload/internal/driver/
            - github.com/devload/devload/internal/base/
          deny: *the-front-and-the-rest
        driver:
          list-mode: lax
          files: ["**/internal/driver/**", "!$test"]
          allow:
            - github.com/devload/devload/internal/driver/
            - github.com/devload/devload/internal/base/
          deny: *the-rest
        base:
          list-mode: lax
          files: ["**/internal/base/**", "!$test"]
          allow:
            - github.com/devload/devload/internal/base/
          deny: *the-rest
        integration:
          list-mode: lax
          files: ["**/integration/**"]
          allow:
            - github.com/devload/devload/integration/
            - github.com/devload/devload/internal/testkit/
            - github.com/devload/devload/internal/driver/
          deny: *the-rest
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
    lll:
      line-length: 120
      tab-width: 4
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
