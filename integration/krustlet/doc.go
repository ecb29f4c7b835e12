// Package krustlet is a replica of a node run by krustlet 1.0.0-alpha.1, for tests.
//
// It registers krustlet's Node in a real API server, fetches modules by
// krustlet's rules, runs them with wazero, and reports krustlet's pod states:
//
//	node, err := krustlet.Start(ctx, krustlet.Options{
//		Kubeconfig: cluster.Kubeconfig,
//		Name:       "wasm-1",
//		Settings:   krustlet.Settings{DataDir: dataDir, InsecureRegistries: []string{"127.0.0.1:5000"}},
//	})
//	defer node.Stop(ctx)
//	// Load hello:dev, and create the pod "hello" with krustlet's tolerations.
//	output, err := node.Output(ctx, "default", "hello")
//
// Start needs kubectl on PATH. The Node is seen by all who use the cluster.
//
// Package contract holds the rules of fetching, and make conformance checks them
// against krustlet's own code. The pod states follow its source, but no test
// compares them. The replica differs in these ways: it polls for pods, serves no
// kubelet API, checks that a ConfigMap volume exists but mounts nothing, passes
// on only literal environment variables, runs a pod's containers in turn, and
// reports no container statuses.
package krustlet
