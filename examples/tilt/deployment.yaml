apiVersion: apps/v1
kind: Deployment
metadata:
  name: tilt-hello
spec:
  selector:
    matchLabels: {app: tilt-hello}
  template:
    metadata:
      labels: {app: tilt-hello}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: tilt-hello
