apiVersion: apps/v1
kind: Deployment
metadata:
  name: ci-hello
spec:
  selector:
    matchLabels: {app: ci-hello}
  template:
    metadata:
      labels: {app: ci-hello}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: ci-hello:dev
