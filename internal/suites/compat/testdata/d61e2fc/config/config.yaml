version: 1
ssh:
  user: stored-user
  targets: {wasm-node: stored-target.invalid}
allow:
  - identity: 5d0c1f6e-0000-4000-8000-000000000001
    context: remote
    server: http://127.0.0.1:45471
