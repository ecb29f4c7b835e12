package follow

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/loaders"
)

// In these tests someone else changes a workload's image.

// undoTo does what `kubectl rollout undo` does: it brings back a revision's template and annotations.
func (c cluster) undoTo(revision *appsv1.Deployment) {
	c.EditDeployment("web", func(d *appsv1.Deployment) {
		d.Spec.Template, d.Annotations = *revision.Spec.Template.DeepCopy(), revision.DeepCopy().Annotations
	})
}

func TestAnUndoStaysUntilTheNextSave(t *testing.T) {
	c, d, _ := readyDev(t)
	// An earlier dev has made the revision, so the undo brings back its signature.
	earlier := c.startDev("bob")
	d.Drop(web)
	earlier.deliver(c.load(web, "two")).await(event.StateReady)
	earlier.Close()
	second := c.Deployment("web")
	reported := d.deliver(c.load(web, "three"))
	reported.await(event.StateReady)

	c.undoTo(second)
	reported.await(event.StateFailed, "does not run the newest files", "rolled back")
	c.awaitOutput("web", "two")
	reported.wantNone()
	c.awaitOutput("web", "two")
	if notes := d.saying("was rolled back"); len(notes) != 1 || len(d.saying("bob")) > 0 {
		t.Errorf("got the notes %+v", notes)
	}

	t.Log("An apply brings the newest build back, and so does a save.")
	c.EditDeployment("web", func(d *appsv1.Deployment) { mainOf(d).Image = web; pullsAlways(d) })
	reported.await(event.StateReady)
	c.awaitOutput("web", "three")
	c.undoTo(second)
	reported.await(event.StateFailed, "rolled back")
	d.deliver(c.load(web, "four")).await(event.StateReady)
	c.awaitOutput("web", "four")
}

func TestAnUndoToTheRevisionThatNamesTheTag(t *testing.T) {
	t.Run("its pod still runs", func(t *testing.T) {
		c, d, _ := readyDev(t)
		first := c.Deployment("web")
		reported := d.deliver(c.load(web, "crash"))
		reported.await(event.StateFailed, "exited")
		c.undoTo(first)
		reported.await(event.StateFailed, "rolled back")
		reported.wantNone()
		c.awaitOutput("web", "one")
	})
	t.Run("its pod is gone", func(t *testing.T) {
		c, d, _ := readyDev(t)
		first := c.Deployment("web")
		d.deliver(c.load(web, "two")).await(event.StateReady)
		c.undoTo(first)
		d.awaitSaying("was rolled back, but still runs the newest build")
	})
}

func TestTwoDevsNameEachOtherAndDoNotFight(t *testing.T) {
	c, ann, ofAnn := readyDev(t)
	bob := c.startDev("bob")
	ofBob := bob.deliver(c.load(web, "bob's"))
	ofBob.await(event.StateReady)
	ofAnn.await(event.StateFailed, "`devload dev` of bob has replaced this build")
	bob.awaitSaying("`devload dev` of ann rolls out r.io/web:dev too")
	ofAnn.wantNone()
	c.awaitOutput("web", "bob's")

	ann.deliver(c.load(web, "ann's")).await(event.StateReady)
	ofBob.await(event.StateFailed, "`devload dev` of ann has replaced this build")
	ann.awaitSaying("`devload dev` of bob rolls out")
	ofBob.wantNone()
	c.awaitOutput("web", "ann's")
}

func TestARolloutBesideADev(t *testing.T) {
	c, d, reported := readyDev(t)
	options := rollout.Options{Mode: rollout.SetImage, Namespace: d.options.Namespace}
	run := func(output string) error {
		_, err := rollout.Run(t.Context(), c.Client(t), []loaders.ImageReport{c.load(web, output)}, options)
		return err
	}
	if err := run("whole"); err != nil {
		t.Fatal(err)
	}
	reported.await(event.StateFailed, "a devload (", ", pid ", "has replaced this build")

	t.Log("A save during the rollout wins, and the rollout names the dev.")
	c.PauseKubelets(true)
	ended := make(chan error, 1)
	go func() { ended <- run("overtaken") }()
	eventually(t, "the rollout's pod", func() bool { return len(c.Pods()) == 2 })
	d.deliver(c.load(web, "saved"))
	if err := receive(t, ended); err == nil || !strings.Contains(err.Error(), "`devload dev` of ann has rolled out") {
		t.Errorf("the rollout ends with %v", err)
	}
}

func TestAProgramThatSetsTheImageBackIsLeftAlone(t *testing.T) {
	setBack := func(d *appsv1.Deployment) { mainOf(d).Image = "r.io/web:v1" }
	t.Run("an owner, at once", func(t *testing.T) {
		c, d, _ := readyDev(t, func(d *appsv1.Deployment) {
			d.OwnerReferences = []metav1.OwnerReference{{Kind: "Widget", Name: "shop", Controller: new(true)}}
		})
		reported := d.deliver(c.load(web, "two"))
		reported.await(event.StateReady)
		c.EditDeployment("web", setBack)
		reported.await(event.StateFailed, "the change was undone", "belongs to widget/shop")
	})
	t.Run("any other, after a few times", func(t *testing.T) {
		c, _, reported := readyDev(t)
		for range 4 {
			c.EditDeployment("web", setBack)
			eventually(t, "the mended image", func() bool { return mainOf(c.Deployment("web")).Image != "r.io/web:v1" })
		}
		c.EditDeployment("web", setBack)
		for receive(t, reported.next).Reason != "keeps being set back" {
			t.Log("passing over an earlier outcome")
		}
		if got := mainOf(c.Deployment("web")).Image; got != "r.io/web:v1" {
			t.Errorf("it names %s", got)
		}
	})
}
