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
    # Each `deny` is a prefix, and the `allow` entries are its exceptions. An import must pass
    # every rule that covers its file, so a new package cannot be imported until it is listed.
    depguard:
      rules:
        main:
          list-mode: lax
          files: ["**/cmd/**", "!**/integration/**"]
          allow: [github.com/devload/devload/internal/cli$]
          deny:
            - pkg: github.com/devload/devload/
              desc: cmd/devload imports only internal/cli
        cli:
          list-mode: lax
          files: ["**/internal/cli/**"]
          allow:
            # The features.
            - github.com/devload/devload/internal/config$
            - github.com/devload/devload/internal/dev$
            - github.com/devload/devload/internal/doctor$
            - github.com/devload/devload/internal/local$
            - github.com/devload/devload/internal/manifests$
            - github.com/devload/devload/internal/ownregistry$
            - github.com/devload/devload/internal/prune$
            - github.com/devload/devload/internal/rollout$
            - github.com/devload/devload/internal/skaffold$
            # The library, and the leaves that the commands use themselves.
            - github.com/devload/devload/pkg/build$
            - github.com/devload/devload/pkg/detect$
            - github.com/devload/devload/pkg/image$
            - github.com/devload/devload/pkg/loaders$
            - github.com/devload/devload/internal/cache$
            - github.com/devload/devload/internal/engine$
            - github.com/devload/devload/internal/kube$
            - github.com/devload/devload/internal/notice$
            - github.com/devload/devload/internal/problem$
            - github.com/devload/devload/internal/record$
            - github.com/devload/devload/internal/registry$
            - github.com/devload/devload/internal/sleep$
            # For tests.
            - github.com/devload/devload/internal/captest$
            - github.com/devload/devload/internal/imagetest$
          deny:
            - pkg: github.com/devload/devload/
              desc: list it under `cli` in .golangci.yml, if it is a feature, a leaf or part of pkg/
        below-cli:
          list-mode: lax
          files: [$all, "!**/cmd/**", "!**/internal/cli/**", "!**/integration/**"]
          allow:
            # The leaves.
            - github.com/devload/devload/internal/atomicfile$
            - github.com/devload/devload/internal/cache$
            - github.com/devload/devload/internal/engine$
            - github.com/devload/devload/internal/fanout$
            - github.com/devload/devload/internal/hostpath$
            - github.com/devload/devload/internal/kube$
            - github.com/devload/devload/internal/netfault$
            - github.com/devload/devload/internal/noderuntime$
            - github.com/devload/devload/internal/notice$
            - github.com/devload/devload/internal/ociarchive$
            - github.com/devload/devload/internal/problem$
            - github.com/devload/devload/internal/reach$
            - github.com/devload/devload/internal/receiver$
            - github.com/devload/devload/internal/record$
            - github.com/devload/devload/internal/registry$
            - github.com/devload/devload/internal/sleep$
            - github.com/devload/devload/internal/spool$
            - github.com/devload/devload/internal/wasm$
            - github.com/devload/devload/internal/yamlfile$
            # The library, which the next rules narrow.
            - github.com/devload/devload/pkg/build$
            - github.com/devload/devload/pkg/detect$
            - github.com/devload/devload/pkg/image$
            - github.com/devload/devload/pkg/loaders$
            # For tests.
            - github.com/devload/devload/internal/captest$
            - github.com/devload/devload/internal/imagetest$
          deny:
            - pkg: github.com/devload/devload/
              desc: only internal/cli imports a feature; list a new leaf under `below-cli` in .golangci.yml
        no-pkg:
          list-mode: lax
          files:
            - $all
            - "!**/cmd/**"
            - "!**/integration/**"
            - "!**/internal/{cli,config,dev,doctor,local,manifests,ownregistry,prune,rollout,skaffold}/**"
            - "!**/pkg/{build,loaders}/**"
            - "!**/example*_test.go"
          deny:
            - pkg: github.com/devload/devload/pkg/
              desc: leaves, pkg/detect and pkg/image import nothing of pkg/; list a new feature under `no-pkg` in .golangci.yml
        build:
          list-mode: lax
          files: ["**/pkg/build/**", "!**/example*_test.go"]
          allow: [github.com/devload/devload/pkg/image$]
          deny:
            - pkg: github.com/devload/devload/pkg/
              desc: of pkg/, pkg/build imports only pkg/image
        loaders:
          list-mode: lax
          files: ["**/pkg/loaders/**", "!**/example*_test.go"]
          allow:
            - github.com/devload/devload/pkg/detect$
            - github.com/devload/devload/pkg/image$
          deny:
            - pkg: github.com/devload/devload/pkg/
              desc: of pkg/, pkg/loaders imports only pkg/detect and pkg/image
        for-tests:
          list-mode: lax
          files: [$all, "!$test", "!**/integration/**"]
          deny:
            - pkg: github.com/devload/devload/internal/captest
              desc: only tests import it
            - pkg: github.com/devload/devload/internal/imagetest
              desc: only tests import it
        integration:
          list-mode: lax
          files: ["**/integration/**"]
          allow:
            - github.com/devload/devload/integration/
            # These make fixtures, and give the stand-in for krustlet its API client.
            - github.com/devload/devload/internal/imagetest$
            - github.com/devload/devload/internal/kube$
            - github.com/devload/devload/internal/ociarchive$
          deny:
            - pkg: github.com/devload/devload/
              desc: integration tests run the built binary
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
