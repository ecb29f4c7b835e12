name: devload
description: Build images and load them into the job's Kubernetes cluster
inputs:
  args:
    description: The arguments of devload, split at white space. Empty only installs it.
    default: build --load --wait
  working-directory:
    description: The project's folder.
    default: .
runs:
  using: composite
  steps:
    - name: Install devload
      shell: bash
      working-directory: ${{ github.action_path }}
      # The runner's go fetches the release that go.mod asks for, and the job's own Go is left alone.
      run: |
        unset GOFLAGS GOOS GOARCH
        GOWORK=off GOTOOLCHAIN=auto CGO_ENABLED=0 go build -o "$RUNNER_TEMP/devload/devload" ./cmd/devload
        echo "$RUNNER_TEMP/devload" >>"$GITHUB_PATH"
    - name: Run devload
      if: inputs.args != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGS: ${{ inputs.args }}
      run: |
        read -r -a words <<<"${ARGS//$'\n'/ }"
        "$RUNNER_TEMP/devload/devload" "${words[@]}"
