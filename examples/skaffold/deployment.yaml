apiVersion: apps/v1
kind: Deployment
metadata:
  name: skaffold-hello
spec:
  selector:
    matchLabels: {app: skaffold-hello}
  template:
    metadata:
      labels: {app: skaffold-hello}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: skaffold-hello
