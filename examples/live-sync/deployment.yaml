apiVersion: apps/v1
kind: Deployment
metadata:
  name: live
spec:
  selector:
    matchLabels: {app: live}
  template:
    metadata:
      labels: {app: live}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: live:dev
          securityContext: {readOnlyRootFilesystem: true, runAsNonRoot: true, capabilities: {drop: [ALL]}}
