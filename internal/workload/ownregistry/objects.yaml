# The objects of `devload registry up`, in the order in which they must become ready.
apiVersion: v1
kind: Namespace
metadata:
  name: {{.Namespace}}
  labels:
    app.kubernetes.io/managed-by: devload
    pod-security.kubernetes.io/enforce: privileged # For hostPath and hostNetwork.
  annotations: {dev.devload.format: "1"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: registry, namespace: {{.Namespace}}}
data:
  store.yml: |
    version: 0.1
    log: {level: warn}
    storage: {filesystem: {rootdirectory: /var/lib/registry}}
    http: {addr: ":5000"}
  relay.yml: |
    version: 0.1
    log: {level: warn}
    storage: {filesystem: {rootdirectory: /var/lib/registry}, delete: {enabled: true}}
    http: {addr: "127.0.0.1:{{.Port}}"}
---
apiVersion: v1
kind: Service
metadata: {name: {{.Service}}, namespace: {{.Namespace}}}
spec:
  selector: {app.kubernetes.io/name: registry}
  ports: [{port: 5000, targetPort: 5000}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: registry, namespace: {{.Namespace}}}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app.kubernetes.io/name: registry}}
  template:
    metadata: {labels: {app.kubernetes.io/name: registry, sidecar.istio.io/inject: "false"}}
    spec:
      nodeName: {{quote .Node}} # Where its data is.
      nodeSelector: {kubernetes.io/os: linux}
      automountServiceAccountToken: false
      enableServiceLinks: false # They would set REGISTRY_PORT, which the registry reads as a setting.
      terminationGracePeriodSeconds: 1
      containers:
        - name: registry
          image: {{quote .Image}}
          imagePullPolicy: IfNotPresent
          command: [registry, serve, /etc/devload/store.yml]
          env: [{name: OTEL_TRACES_EXPORTER, value: none}]
          readinessProbe: {tcpSocket: {port: 5000}, periodSeconds: 1}
          volumeMounts: [{name: config, mountPath: /etc/devload}, {name: data, mountPath: /var/lib/registry}]
      volumes:
        - {name: config, configMap: {name: registry}}
        - {name: data, hostPath: {path: {{.Data}}, type: DirectoryOrCreate}}
---
# On each node, a read-only relay listens on loopback alone, where every runtime allows plain HTTP.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: relay, namespace: {{.Namespace}}}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: relay}}
  template:
    metadata: {labels: {app.kubernetes.io/name: relay, sidecar.istio.io/inject: "false"}}
    spec:
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 1
      containers:
        - name: relay
          image: {{quote .Image}}
          imagePullPolicy: IfNotPresent
          command: [registry, serve, /etc/devload/relay.yml]
          env:
            - {name: OTEL_TRACES_EXPORTER, value: none}
            - {name: REGISTRY_PROXY_REMOTEURL, value: "http://{{.Upstream}}"}
          readinessProbe: {tcpSocket: {host: 127.0.0.1, port: {{.Port}}}, periodSeconds: 1}
          volumeMounts: [{name: config, mountPath: /etc/devload}, {name: cache, mountPath: /var/lib/registry}]
      volumes:
        - {name: config, configMap: {name: registry}}
        - {name: cache, emptyDir: {}}
