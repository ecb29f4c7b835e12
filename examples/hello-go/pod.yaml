apiVersion: v1
kind: Pod
metadata:
  name: hello-go
spec:
  restartPolicy: Never
  containers:
    - name: hello-go
      image: hello-go:dev
