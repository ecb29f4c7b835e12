package contract

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cli"
	"github.com/devload/devload/internal/testkit/kubetest"
)

// In these tests a rollout meets other writers, other controllers, and a server that fails.

// deployedCluster has a Deployment called app, whose pod runs the build "one" under its tag.
func deployedCluster(t *testing.T) *cluster {
	t.Helper()
	c := loadedCluster(t)
	c.deploy(t)
	return c
}

func (c *cluster) awaitPod(t *testing.T, prefix string) {
	t.Helper()
	runs := func(pod *corev1.Pod) bool {
		return strings.HasPrefix(pod.Name, prefix) && pod.Status.Phase == corev1.PodRunning
	}
	awaitState(t, "a running pod "+prefix, func() bool { return slices.ContainsFunc(c.Pods(), runs) })
}

// awaitState may be called from any goroutine, so it does not end the test.
func awaitState(t *testing.T, what string, isReached func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !isReached(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Errorf("waited in vain for %s", what)
			return
		}
	}
}

// rollOut leaves the timeout to the test.
func (c *cluster) rollOut(ctx context.Context, t *testing.T, message string, flags ...string) (int, outcome) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	args := []string{"load", save(t, message), "--rollout", "--kubeconfig", c.Kubeconfig, "--output", "json"}
	status := cli.Run(ctx, slices.Concat(args, c.routeFlags(), flags),
		cli.Streams{In: strings.NewReader(""), Out: &stdout, Err: &stderr})
	return status, outcome{stdout: stdout.String(), stderr: stderr.String()}
}

func (o outcome) wantComplaint(t *testing.T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(o.stderr, part) {
			t.Errorf("got %q, want it to have %q", o.stderr, part)
		}
	}
}

// onFirstPatch gives that request to a function, and all others to the server.
func (c *cluster) onFirstPatch(answer kubetest.Interceptor) {
	var once sync.Once
	c.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		var isFirst bool
		if r.Method == http.MethodPatch {
			once.Do(func() { isFirst = true })
		}
		if isFirst {
			answer(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	})
}

func TestRolloutEndsSoonThoughTheServerIsSilent(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]int{"timeout": 1, "interrupt": 130} {
		t.Run(name, func(t *testing.T) {
			c := deployedCluster(t)
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			fellSilent := make(chan time.Time, 1)
			c.onFirstPatch(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
				fellSilent <- time.Now()
				if name == "interrupt" {
					interrupt()
				}
				<-r.Context().Done()
			})
			status, printed := c.rollOut(ctx, t, "two", "--timeout=6s")
			if len(fellSilent) == 0 {
				t.Fatalf("no change was sent: %s", printed.stderr)
			}
			if took := time.Since(<-fellSilent); status != want || took > 15*time.Second {
				t.Errorf("got the status %d after %s of silence: %s", status, took, printed.stderr)
			}
		})
	}
}

func TestRolloutDecidesAnewAfterAnotherWrite(t *testing.T) {
	t.Parallel()
	editAtFirstPatch := func(c *cluster, edit func(*corev1.Container)) {
		c.onFirstPatch(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			c.EditDeployment("app", func(d *appsv1.Deployment) { edit(&d.Spec.Template.Spec.Containers[0]) })
			server.ServeHTTP(w, r)
		})
	}
	t.Run("the container is renamed", func(t *testing.T) {
		c := deployedCluster(t)
		editAtFirstPatch(c, func(container *corev1.Container) {
			container.Name, container.ImagePullPolicy = "renamed", corev1.PullAlways // It still needs a change.
		})
		printed := c.loadCommand(t, 0, "two", "--rollout")
		c.wantOnlyPod(t, decode[rolloutDocument](t, printed).Images[0].Ref, "two")
	})
	t.Run("it gets another image", func(t *testing.T) {
		c := deployedCluster(t)
		editAtFirstPatch(c, func(container *corev1.Container) { container.Image = "theirs:v1" })
		c.loadCommand(t, 1, "two", "--rollout").wantComplaint(t, "no longer uses the image")
		if got := c.Deployment("app").Spec.Template.Spec.Containers[0].Image; got != "theirs:v1" {
			t.Errorf("the other's image was replaced with %s", got)
		}
	})
	t.Run("the write was its own, whose answer was lost", func(t *testing.T) {
		c := deployedCluster(t)
		c.onFirstPatch(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			server.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
		})
		wantRollout(t, c.loadCommand(t, 0, "two", "--rollout=restart"), true, true)
		if generation := c.Deployment("app").Generation; generation != 2 {
			t.Errorf("the generation is %d after one restart", generation)
		}
	})
}

// addOthersPod adds a pod of a controller that devload does not change.
func (c *cluster) addOthersPod(t *testing.T, name, image string) {
	t.Helper()
	c.addOwnedPod(t, name, image, corev1.RestartPolicyAlways)
}

func (c *cluster) addOwnedPod(t *testing.T, name, image string, restarts corev1.RestartPolicy) {
	t.Helper()
	c.AddPod(corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: ownedBy("Rollout", "web")},
		Spec: corev1.PodSpec{
			NodeName: "node-a", RestartPolicy: restarts,
			Containers: []corev1.Container{{Name: "app", Image: image, ImagePullPolicy: corev1.PullIfNotPresent}},
		},
	})
	c.awaitPod(t, name)
}

func TestRolloutAnswersForThePodsOfOtherControllers(t *testing.T) {
	t.Parallel()
	wantFailure := func(t *testing.T, c *cluster) {
		t.Helper()
		status, printed := c.rollOut(t.Context(), t, "two", "--timeout=6s")
		if status != 1 {
			t.Fatalf("got the status %d", status)
		}
		printed.wantCode(t, problem.RolloutFailed)
		printed.wantComplaint(t, "pod web-old still runs an older build", "rollout/default/web")
	}
	t.Run("only they run, and stay", func(t *testing.T) {
		c := deployedCluster(t)
		c.EditDeployment("app", replicas(0))
		c.addOthersPod(t, "web-old", appName)
		wantFailure(t, c)
	})
	t.Run("they stay beside new pods", func(t *testing.T) {
		c := deployedCluster(t)
		c.addOthersPod(t, "web-old", appName)
		wantFailure(t, c)
	})
	t.Run("a task may end on its build, unless nothing else runs", func(t *testing.T) {
		c := deployedCluster(t)
		c.addOwnedPod(t, "task", appName, corev1.RestartPolicyNever)
		c.loadCommand(t, 0, "two", "--rollout").wantComplaint(t, "rollout/default/web uses the image")
		c.EditDeployment("app", replicas(0))
		c.loadCommand(t, 1, "three", "--rollout").wantComplaint(t, "pod task runs an older build")
	})
	t.Run("they ask for another version", func(t *testing.T) {
		c := deployedCluster(t)
		c.loadCommand(t, 0, "stable", "--as", "app:1.0")
		c.addOthersPod(t, "web-old", "app:1.0")
		c.loadCommand(t, 0, "two", "--rollout")
	})
	t.Run("they follow a Deployment of no replicas", func(t *testing.T) {
		c := deployedCluster(t)
		c.EditDeployment("app", replicas(0))
		c.addOthersPod(t, "web-old", appName)
		var following sync.WaitGroup
		defer following.Wait()
		c.onFirstPatch(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			server.ServeHTTP(w, r)
			following.Go(func() {
				time.Sleep(time.Second)
				c.RemovePod("web-old")
				time.Sleep(slowStart)
				c.SetStartDelay(slowStart)
				c.addOthersPod(t, "web-new", c.Deployment("app").Spec.Template.Spec.Containers[0].Image)
			})
		})
		printed := c.loadCommand(t, 0, "two", "--rollout")
		c.wantOnlyPod(t, decode[rolloutDocument](t, printed).Images[0].Ref, "two")
	})
}

// gitOpsTools are the marks of each tool, and the settings with which its object does and does not undo changes.
var gitOpsTools = map[string]struct {
	marks                     metav1.ObjectMeta
	manager, reverts, permits string
}{
	"kustomizations": {
		marks:   metav1.ObjectMeta{Labels: map[string]string{"kustomize.toolkit.fluxcd.io/name": "shop"}},
		manager: "kustomize-controller",
		reverts: `{}`, permits: `{"suspend": true}`,
	},
	"helmreleases": {
		marks:   metav1.ObjectMeta{Labels: map[string]string{"helm.toolkit.fluxcd.io/name": "shop"}},
		manager: "helm-controller",
		reverts: `{"driftDetection": {"mode": "enabled"}}`, permits: `{}`,
	},
	"applications": {
		marks: metav1.ObjectMeta{
			Annotations: map[string]string{"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:default/app"},
		},
		manager: "argocd-controller",
		reverts: `{"syncPolicy": {"automated": {"selfHeal": true}}}`, permits: `{"syncPolicy": {"automated": {}}}`,
	},
}

func TestRolloutChangesNothingThatGitOpsWouldUndo(t *testing.T) {
	t.Parallel()
	for plural, tool := range gitOpsTools {
		t.Run(plural, func(t *testing.T) {
			c := deployedCluster(t)
			c.EditDeployment("app", func(d *appsv1.Deployment) {
				d.Labels, d.Annotations = tool.marks.Labels, tool.marks.Annotations
				d.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: tool.manager}}
			})
			c.loadCommand(t, 0, "two", "--rollout")
			c.wantOnlyPod(t, appName, "two")

			t.Log("under another tag, the workload would have to change")
			serve := func(spec string) {
				c.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
					if strings.HasSuffix(r.URL.Path, plural) && r.FormValue("fieldSelector") == "metadata.name=shop" {
						fmt.Fprintf(w, `{"items": [{"spec": %s}]}`, spec)
					} else {
						server.ServeHTTP(w, r)
					}
				})
			}
			underAnotherTag := []string{"--as", "app:1.0", "--rollout"}
			const complaint = " shop would set its container app back to app:dev"
			c.loadCommand(t, 1, "three", underAnotherTag...).wantComplaint(t, complaint)
			serve(tool.reverts)
			c.loadCommand(t, 1, "three", underAnotherTag...).wantComplaint(t, complaint)
			c.wantOnlyPod(t, appName, "two")
			serve(tool.permits)
			printed := c.loadCommand(t, 0, "three", underAnotherTag...)
			c.wantOnlyPod(t, decode[rolloutDocument](t, printed).Images[0].Ref, "three")
		})
	}
}
