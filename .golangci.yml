version: "2"

run:
  build-tags: [integration, conformance, nerdctl, projects, wine]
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
    # Imports only point down the table of folders in docs/architecture.md. Each rule lists its own row and those below.
    depguard:
      rules:
        cmd:
          list-mode: lax
          files: ["**/cmd/devload/**"]
          allow: [github.com/devload/devload/internal/cli]
          deny: &the-rest
            - pkg: github.com/devload/devload
              desc: imports only point down; see the folders in docs/architecture.md
        top:
          list-mode: lax
          files: ["${config-path}/*.go", "**/internal/cli/**", "!$test"]
          allow:
            - github.com/devload/devload/internal/cli/
            - github.com/devload/devload/internal/dev
            - github.com/devload/devload/internal/session
            - github.com/devload/devload/internal/project
            - github.com/devload/devload/internal/workload
            - github.com/devload/devload/internal/store
            - github.com/devload/devload/internal/cache
            - github.com/devload/devload/internal/driver/
            - github.com/devload/devload/internal/format/
            - github.com/devload/devload/internal/base/
            - github.com/devload/devload/pkg/
          deny: *the-rest
        dev:
          list-mode: lax
          files: ["**/internal/dev/**", "!$test"]
          allow:
            - github.com/devload/devload/internal/dev
            - github.com/devload/devload/internal/session
            - github.com/devload/devload/internal/project
            - github.com/devload/devload/internal/workload
            - github.com/devload/devload/internal/store
            - github.com/devload/devload/internal/cache
            - github.com/devload/devload/internal/driver/
            - github.com/devload/devload/internal/format/
            - github.com/devload/devload/internal/base/
            - github.com/devload/devload/pkg/
          deny: *the-rest
        session:
          list-mode: lax
          files: ["**/internal/session/**", "!$test"]
          allow:
            - github.com/devload/devload/internal/session
            - github.com/devload/devload/internal/project
            - github.com/devload/devload/internal/workload
            - github.com/devload/devload/internal/store
            - github.com/devload/devload/internal/cache
            - github.com/devload/devload/internal/driver/
            - github.com/devload/devload/internal/format/
            - github.com/devload/devload/internal/base/
            - github.com/devload/devload/pkg/
          deny: *the-rest
        project:
          list-mode: lax
          files: ["**/internal/project/**", "!$test"]
          allow:
            - github.com/devload/devload/internal/project
            - github.com/devload/devload/internal/workload
            - github.com/devload/devload/internal/store
            - github.com/devload/devload/internal/cache
            - github.com/devload/devload/internal/driver/
            - github.com/devload/devload/internal/format/
            - github.com/devload/devload/internal/base/
            - github.com/devload/devload/pkg/
          deny: *the-rest
        workload:
          list-mode: lax
          files: ["**/internal/workload/**", "!$test"]
          allow:
            - github.com/devload/devload/internal/workload
            - github.com/devload/devload/internal/store
            - github.com/devload/devload/internal/cache
            - github.com/devload/devload/internal/driver/
            - github.com/devload/devload/internal/format/
            - github.com/devload/devload/internal/base/
            - github.com/devload/devload/pkg/
          deny: *the-rest
        loaders-and-build:
          list-mode: lax
          files: ["**/pkg/loaders/**", "**/pkg/build/**", "!$test"]
          allow:
            - github.com/devload/devload/internal/store
            - github.com/devload/devload/internal/cache
            - github.com/devload/devload/internal/driver/
            - github.com/devload/devload/internal/format/
            - github.com/devload/devload/internal/base/
            - github.com/devload/devload/pkg/
          deny: *the-rest
        detect-and-image:
          list-mode: lax
          files: ["**/pkg/detect/**", "**/pkg/image/**", "**/pkg/clients/**", "!$test"]
          allow:
            - github.com/devload/devload/pkg/detect
            - github.com/devload/devload/pkg/image
            - github.com/devload/devload/pkg/clients
            - github.com/devload/devload/internal/store
            - github.com/devload/devload/internal/cache
            - github.com/devload/devload/internal/driver/
            - github.com/devload/devload/internal/format/
            - github.com/devload/devload/internal/base/
            - github.com/devload/devload/pkg/event
          deny: *the-rest
        store-and-cache:
          list-mode: lax
          files: ["**/internal/store/**", "**/internal/cache/**", "!$test"]
          allow:
            - github.com/devload/devload/internal/store
            - github.com/devload/devload/internal/cache
            - github.com/devload/devload/internal/driver/
            - github.com/devload/devload/internal/format/
            - github.com/devload/devload/internal/base/
            - github.com/devload/devload/pkg/event
          deny: *the-rest
        driver:
          list-mode: lax
          files: ["**/internal/driver/**", "!$test"]
          allow:
            - github.com/devload/devload/internal/driver/
            - github.com/devload/devload/internal/format/
            - github.com/devload/devload/internal/base/
            - github.com/devload/devload/pkg/event
          deny: *the-rest
        format:
          list-mode: lax
          files: ["**/internal/format/**", "!$test"]
          allow:
            - github.com/devload/devload/internal/format/
            - github.com/devload/devload/internal/base/
            - github.com/devload/devload/pkg/event
          deny: *the-rest
        base:
          list-mode: lax
          files: ["**/internal/base/**", "**/pkg/event/**", "!$test"]
          allow:
            - github.com/devload/devload/internal/base/
            - github.com/devload/devload/pkg/event
          deny: *the-rest
        integration:
          list-mode: lax
          files: ["**/integration/**"]
          allow:
            - github.com/devload/devload/integration/
            - github.com/devload/devload/internal/testkit/
            - github.com/devload/devload/internal/driver/
            - github.com/devload/devload/internal/format/
            - github.com/devload/devload/internal/store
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
