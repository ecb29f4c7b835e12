package kubetest

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/opencontainers/go-digest"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/testkit/imagetest"
)

// AddDeployment adds a Deployment with one replica of one container, unless the edits change that.
// Its pods run on the first node by name.
func (c *Cluster) AddDeployment(name, image string, edits ...func(*appsv1.Deployment)) {
	labels := map[string]string{"app": name}
	container := corev1.Container{Name: name, Image: image, ImagePullPolicy: corev1.PullIfNotPresent}
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name, Generation: 1},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(1)),
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{container}},
			},
		},
	}
	for _, edit := range edits {
		edit(deployment)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	put(c, c.deployments, deployment)
}

// Deployment returns a Deployment as it is now.
func (c *Cluster) Deployment(name string) *appsv1.Deployment {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.deployments[keyOf(Namespace, name)]
}

// EditDeployment changes a Deployment as another client would.
func (c *Cluster) EditDeployment(name string, edit func(*appsv1.Deployment)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edited := c.deployments[keyOf(Namespace, name)].DeepCopy()
	edit(edited)
	edited.Generation++
	put(c, c.deployments, edited)
}

// RefusePods keeps the Deployments from creating pods, for this reason. An empty one ends that.
func (c *Cluster) RefusePods(reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.podRefusal = reason
	c.noteChange()
}

// RemoveDeployment deletes a Deployment that has no pods.
func (c *Cluster) RemoveDeployment(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	remove(c, c.deployments, c.deployments[keyOf(Namespace, name)])
}

// AddStatefulSet adds a StatefulSet in Namespace. It has no controller, so the test adds its pods.
func (c *Cluster) AddStatefulSet(set appsv1.StatefulSet) {
	set.Namespace = Namespace
	c.mu.Lock()
	defer c.mu.Unlock()
	put(c, c.statefulSets, &set)
}

// mergePatch is a strategic merge of the annotations, and of the containers' images and pull policies.
// The package strategicpatch would merge every field, but it brings 35 more packages to compile.
func mergePatch(deployment, patch *appsv1.Deployment) (*appsv1.Deployment, error) {
	merged := deployment.DeepCopy()
	for key, value := range patch.Annotations {
		metav1.SetMetaDataAnnotation(&merged.ObjectMeta, key, value)
	}
	if err := mergeTemplate(&merged.Spec.Template, patch.Spec.Template); err != nil {
		return nil, err
	}
	// A Deployment's generation also counts changes to its annotations.
	if !reflect.DeepEqual(merged, deployment) {
		merged.Generation++
	}
	return merged, nil
}

func mergeTemplate(template *corev1.PodTemplateSpec, patch corev1.PodTemplateSpec) error {
	for key, value := range patch.Annotations {
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, key, value)
	}
	for _, change := range patch.Spec.Containers {
		at := slices.IndexFunc(template.Spec.Containers, func(c corev1.Container) bool { return c.Name == change.Name })
		if at < 0 {
			return fmt.Errorf("the patch would add the container %q", change.Name)
		}
		container := &template.Spec.Containers[at]
		container.Image = cmp.Or(change.Image, container.Image)
		container.ImagePullPolicy = cmp.Or(change.ImagePullPolicy, container.ImagePullPolicy)
	}
	return nil
}

// syncDeployments takes each rollout one step further. The caller holds the lock.
func (c *Cluster) syncDeployments() {
	if len(c.nodes) == 0 {
		return
	}
	for _, deployment := range c.deployments.sorted() {
		c.syncDeployment(deployment)
	}
}

// syncDeployment makes a rolling update: the old pods stay until all new ones are ready.
func (c *Cluster) syncDeployment(deployment *appsv1.Deployment) {
	var current []*corev1.Pod
	for replica := range *deployment.Spec.Replicas {
		wanted := podOf(deployment, replica, c.nodes.sorted()[0].Name)
		key := keyOf(wanted.Namespace, wanted.Name)
		if c.pods[key] == nil && !deployment.Spec.Paused && c.podRefusal == "" {
			put(c, c.pods, wanted)
		}
		if c.pods[key] != nil {
			current = append(current, c.pods[key])
		}
	}
	isUnready := func(pod *corev1.Pod) bool { return !isReady(pod) }
	isRefused := c.podRefusal != "" && len(current) < int(*deployment.Spec.Replicas)
	isComplete := !deployment.Spec.Paused && !isRefused && !slices.ContainsFunc(current, isUnready)

	status := appsv1.DeploymentStatus{ObservedGeneration: deployment.Generation, UpdatedReplicas: int32(len(current))}
	if isRefused {
		status.Conditions = []appsv1.DeploymentCondition{
			{Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Message: c.podRefusal},
		}
	}
	for _, pod := range c.pods.sorted() {
		if pod.Labels["app"] != deployment.Name {
			continue
		}
		if isComplete && !slices.Contains(current, pod) {
			remove(c, c.pods, pod)
			continue
		}
		status.Replicas++
		if isReady(pod) {
			status.ReadyReplicas++
			status.AvailableReplicas++
		}
	}
	if !reflect.DeepEqual(status, deployment.Status) {
		updated := deployment.DeepCopy()
		updated.Status = status
		put(c, c.deployments, updated)
	}
}

// podOf returns a pod of a Deployment's current template. Its ReplicaSet exists only as the name of its owner.
func podOf(deployment *appsv1.Deployment, replica int32, node string) *corev1.Pod {
	template := deployment.Spec.Template.DeepCopy()
	hash := digest.FromBytes(imagetest.JSON(template)).Encoded()[:10]
	replicaSet := deployment.Name + "-" + hash
	labels := map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: hash}
	maps.Copy(labels, template.Labels)
	template.Spec.NodeName = node
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       deployment.Namespace,
			Name:            fmt.Sprint(replicaSet, "-", replica),
			Labels:          labels,
			Annotations:     template.Annotations,
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: replicaSet, Controller: new(true)}},
		},
		Spec:   template.Spec,
		Status: corev1.PodStatus{Phase: corev1.PodPending},
	}
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}
