# For nodes whose containerd has a handler called crun, built with a wasm engine.
# For other runtimes, `devload load` prints the lines that the pod needs.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: crun
handler: crun
---
apiVersion: v1
kind: Pod
metadata:
  name: hello-wasm
  annotations: {run.oci.handler: wasm-smart}
spec:
  runtimeClassName: crun
  restartPolicy: Never
  containers:
    - name: hello-wasm
      image: hello-wasm:dev
