package forward

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/event"
)

const (
	// serviceLifetime is how long To relies on a Service that it has read.
	serviceLifetime = 5 * time.Second
	// longestLookup bounds To, whose caller has a status to show even while the API server is away.
	longestLookup = time.Second
)

// Ports are the forwarded ports of one command. The methods may be called from any goroutine.
type Ports struct {
	Cluster   Cluster
	Namespace string // For the rules that name none.

	mu     sync.Mutex
	opened map[Rule]*Port
}

// Open opens a port for each new rule, and closes each port whose rule is gone. A port lasts no longer than ctx.
// If a flag and the project want the same local port, the flag wins.
func (p *Ports) Open(ctx context.Context, ofFlags, ofProject []Rule) error {
	rules := slices.Clone(ofFlags)
	for _, rule := range ofProject {
		if rule.AnyLocalPort || CheckFree(rule, ofFlags) == nil {
			rules = append(rules, rule)
		}
	}
	for i := range rules {
		rules[i].Namespace = cmp.Or(rules[i].Namespace, p.Namespace)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeAllBut(rules)
	if p.opened == nil {
		p.opened = map[Rule]*Port{}
	}
	var failures []error
	// A rule that can take any port must not take one that another rule needs.
	for _, anyPort := range []bool{false, true} {
		for _, rule := range rules {
			if rule.AnyLocalPort == anyPort && p.opened[rule] == nil {
				failures = append(failures, p.openOne(ctx, rule))
			}
		}
	}
	return errors.Join(failures...)
}

func (p *Ports) openOne(ctx context.Context, rule Rule) error {
	port, err := Open(ctx, rule, p.Cluster)
	if err != nil {
		return err
	}
	p.opened[rule] = port
	event.Notef(ctx, "Forwarding %s to %s", port.Address, rule.Target())
	return nil
}

// Close closes every port.
func (p *Ports) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeAllBut(nil)
}

func (p *Ports) closeAllBut(rules []Rule) {
	for rule, port := range p.opened {
		if !slices.Contains(rules, rule) {
			port.Close()
			delete(p.opened, rule)
		}
	}
}

// To returns the local addresses that lead to any of these pods, the lowest port first.
// It asks the API server only for Services that it has not read lately, and waits for a second at most.
func (p *Ports) To(ctx context.Context, pods []corev1.Pod) []string {
	p.mu.Lock()
	ports := slices.SortedFunc(maps.Values(p.opened), func(a, b *Port) int { return a.Address.Compare(b.Address) })
	p.mu.Unlock()
	ctx, cancel := context.WithTimeout(event.Drop(ctx, event.Waiting), longestLookup)
	defer cancel()
	var addresses []string
	for _, port := range ports {
		if port.leadsToAny(ctx, pods) {
			addresses = append(addresses, port.Address.String())
		}
	}
	return addresses
}

func (p *Port) leadsToAny(ctx context.Context, pods []corev1.Pod) bool {
	rule := p.rule
	if rule.Kind != kindService {
		named := workload.Workload{Kind: rule.Kind}
		named.ObjectMeta = metav1.ObjectMeta{Namespace: rule.Namespace, Name: rule.Name}
		return slices.ContainsFunc(pods, named.Owns)
	}
	isInNamespace := func(pod corev1.Pod) bool { return pod.Namespace == rule.Namespace }
	if !slices.ContainsFunc(pods, isInNamespace) {
		return false
	}
	service := p.recentService(ctx)
	if _, err := targetPort(service, rule.Port); err != nil {
		return false
	}
	selector := labels.SelectorFromValidatedSet(service.Spec.Selector)
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return isInNamespace(pod) && selector.Matches(labels.Set(pod.Labels))
	})
}

// serviceCopy is a rule's Service as it was at some time.
type serviceCopy struct {
	corev1.Service
	readAt time.Time
}

// recentService returns the zero value if there is no such Service, and the last copy if the server does not answer.
// An absence is not remembered, since the Service may be applied at any moment.
func (p *Port) recentService(ctx context.Context) corev1.Service {
	last := cmp.Or(p.service.Load(), &serviceCopy{})
	if time.Since(last.readAt) < serviceLifetime {
		return last.Service
	}
	service, err := kube.Services.Get(ctx, p.cluster.API(), p.rule.Namespace, p.rule.Name)
	switch {
	case apierrors.IsNotFound(err):
		p.service.Store(nil)
		return corev1.Service{}
	case err != nil:
		return last.Service
	}
	p.service.Store(&serviceCopy{Service: service, readAt: time.Now()})
	return service
}
