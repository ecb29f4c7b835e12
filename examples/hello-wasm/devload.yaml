images:
  - name: hello-wasm:dev
    wasm: {go: .}
