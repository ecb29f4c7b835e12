images:
  - name: live:dev
    sync: true
forward: ["8080:deployment/live:3000"]
