name: test
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: make lint

  unit:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      # The tests compare files byte for byte, so Windows must not change their line ends.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: go test ./...
        env:
          CGO_ENABLED: "0"

  contract:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {product: kind, context: kind-contract}
          - {product: k3d, context: k3d-contract}
          - {product: microk8s, context: microk8s}
          - {product: minikube, context: minikube}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - if: matrix.product == 'kind'
        run: |
          go install sigs.k8s.io/kind@latest
          echo '{kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4, nodes: [{role: control-plane}, {role: worker}]}' |
            kind create cluster --name contract --wait 5m --config -
      - if: matrix.product == 'k3d'
        run: |
          go install github.com/k3d-io/k3d/v5@latest
          k3d cluster create contract --agents 1 --wait
      - if: matrix.product == 'microk8s'
        run: |
          sudo snap install microk8s --classic
          sudo microk8s status --wait-ready
          mkdir -p ~/.kube
          sudo microk8s config | tee ~/.kube/config >/dev/null
      - if: matrix.product == 'minikube'
        run: minikube start --driver docker --wait all
      - run: make contract
        env:
          DEVLOAD_TEST_CONTEXT: ${{ matrix.context }}
