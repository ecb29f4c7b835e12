images:
  - name: greeter:dev
