images:
  - name: ci-hello:dev
