package registry

// Where the registry that devload starts is found, by the host and by the nodes.
const (
	OwnNamespace = "devload-registry"
	OwnService   = "registry"
	OwnNodeHost  = "localhost:5151"
)

// The ConfigMap by which a cluster advertises its registry (KEP-1755).
const (
	HostingNamespace = "kube-public"
	HostingName      = "local-registry-hosting"
	HostingKey       = "localRegistryHosting.v1"
)
