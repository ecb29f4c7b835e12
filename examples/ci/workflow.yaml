name: test
on: push
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: helm/kind-action@v1
      - uses: devload/devload@main
        with:
          args: build --load --wait 2m
      - run: |
          kubectl apply -f deployment.yaml
          devload load --rollout
