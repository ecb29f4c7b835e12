name: devload
description: Build images and load them into the job's Kubernetes cluster
inputs:
  args:
    description: The arguments of devload, split at white space. Empty only installs it.
    default: build --load --wait
  working-directory:
    description: The project's folder.
    default: .
  cache-images:
    description: Whether to keep the public images that devload fetches between runs. Those that need a login are never kept.
    default: "true"
runs:
  using: composite
  steps:
    - name: Look at the runner
      id: runner
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        # What sets this job apart from others of its name, which may fetch other images.
        VARIANT: ${{ toJSON(matrix) }} ${{ inputs.working-directory }}
      # hashFiles cannot read an action's own files. The folder is a variable, since the step that saves a cache
      # has no outputs where another action uses this one.
      run: |
        checksum() { if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -c 1-32; }
        sources() { find ./*.go go.mod go.sum cmd internal pkg -type f | LC_ALL=C sort | tr '\n' '\0' | xargs -0 cat; }
        case $RUNNER_OS in
        macOS) cache=$HOME/Library/Caches ;;
        Windows) cache=$LOCALAPPDATA ;;
        *) cache=${XDG_CACHE_HOME:-$HOME/.cache} ;;
        esac
        {
          echo "sources=$(cd "$GITHUB_ACTION_PATH" && sources | checksum)"
          echo "go=$(command -v go || true)"
          echo "project=$( (cat devload.yaml 2>/dev/null || true) | checksum)"
          echo "variant=$(echo "${GITHUB_WORKFLOW:-} $VARIANT" | checksum)"
          echo "week=$(date -u +%G-%V)"
        } >>"$GITHUB_OUTPUT"
        echo "IMAGES_OF_DEVLOAD=$cache/devload/pulled-public-v1" >>"$GITHUB_ENV"
    - name: Keep devload between runs
      id: program
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/devload
        key: devload-program-${{ runner.os }}-${{ runner.arch }}-${{ steps.runner.outputs.sources }}
    - name: Set Go up
      if: steps.program.outputs.cache-hit != 'true' && steps.runner.outputs.go == ''
      uses: actions/setup-go@v5
      with:
        go-version-file: ${{ github.action_path }}/go.mod
        cache: false
    - name: Compile devload
      if: steps.program.outputs.cache-hit != 'true'
      shell: bash
      working-directory: ${{ github.action_path }}
      # The runner's go fetches the release that go.mod asks for, and the job's own Go is left alone.
      run: |
        unset GOFLAGS GOOS GOARCH
        GOWORK=off GOTOOLCHAIN=auto CGO_ENABLED=0 go build -o "$RUNNER_TEMP/devload/" ./cmd/devload
    - name: Put devload on PATH
      shell: bash
      run: echo "$RUNNER_TEMP/devload" >>"$GITHUB_PATH"
    # A fork's pull request can read what is saved here. devload puts in this folder only what anybody could fetch.
    - name: Keep public images between runs
      if: inputs.cache-images == 'true'
      uses: actions/cache@v4
      with:
        path: ${{ env.IMAGES_OF_DEVLOAD }}
        # An entry never changes, so a new one is saved for each devload.yaml, and each week for the tags that move.
        key: devload-public-images-${{ runner.os }}-${{ runner.arch }}-${{ github.job }}-${{ steps.runner.outputs.variant }}-${{ steps.runner.outputs.week }}-${{ steps.runner.outputs.project }}
        restore-keys: devload-public-images-${{ runner.os }}-${{ runner.arch }}-${{ github.job }}-${{ steps.runner.outputs.variant }}-
    - name: Run devload
      if: inputs.args != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGS: ${{ inputs.args }}
      run: |
        read -r -a words <<<"${ARGS//$'\n'/ }"
        "$RUNNER_TEMP/devload/devload" "${words[@]}"
