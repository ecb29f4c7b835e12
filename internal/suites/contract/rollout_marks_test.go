package contract

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
)

// Manifests from `flux build`, or copied from another cluster, have the marks of a tool that does not run here.
func TestRolloutChangesAWorkloadThatOnlyHasTheMarksOfGitOps(t *testing.T) {
	t.Parallel()
	for plural, tool := range gitOpsTools {
		t.Run(plural, func(t *testing.T) {
			c := deployedCluster(t)
			c.EditDeployment("app", func(d *appsv1.Deployment) {
				d.Labels, d.Annotations = tool.marks.Labels, tool.marks.Annotations
			})
			printed := c.loadCommand(t, 0, "two", "--as", "app:1.0", "--rollout")
			c.wantOnlyPod(t, decode[rolloutDocument](t, printed).Images[0].Ref, "two")
		})
	}
}
