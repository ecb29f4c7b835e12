// Package forward keeps a port on loopback open to a Service or a workload, while its pods come and go.
package forward

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/devload/devload/internal/workload"
)

// kindService is not a workload, but a rule may name it too.
const kindService workload.Kind = "service"

// Rule is one port to forward.
type Rule struct {
	LocalPort uint16
	// AnyLocalPort lets a free port take the place of a LocalPort that is zero or cannot be had.
	AnyLocalPort bool
	Kind         workload.Kind
	Namespace    string // Empty means the command's namespace.
	Name         string
	Port         intstr.IntOrString
}

// Target is where the rule leads, as a user writes it.
func (r Rule) Target() string { return fmt.Sprintf("%s/%s:%s", r.Kind, r.Name, r.Port.String()) }

// Parse reads LOCAL:KIND/NAME:PORT.
func Parse(text string) (Rule, error) {
	parts := strings.Split(strings.TrimSpace(text), ":")
	if len(parts) != 3 || !strings.Contains(parts[1], "/") {
		return Rule{}, fmt.Errorf(
			"%q is not a port to forward; write LOCAL:KIND/NAME:PORT, as in 8080:service/web:80",
			text,
		)
	}
	kind, name, _ := strings.Cut(parts[1], "/")
	rule, err := To(kind, name, parts[2])
	if err != nil {
		return Rule{}, err
	}
	rule.LocalPort, err = ParsePort(parts[0])
	return rule, err
}

var shortKinds = map[string]workload.Kind{
	"svc": kindService, "deploy": workload.Deployment, "sts": workload.StatefulSet, "ds": workload.DaemonSet,
	"rs": workload.ReplicaSet, "job": workload.Job, "po": workload.Pod,
}

// To returns a rule that has yet to get its local port. It takes a kind in kubectl's spellings.
func To(kind, name, port string) (Rule, error) {
	rule := Rule{Name: strings.TrimSpace(name), Port: intstr.Parse(strings.TrimSpace(port))}
	word := strings.ToLower(strings.TrimSpace(kind))
	for short, known := range shortKinds {
		if slices.Contains([]string{short, string(known), string(known) + "s"}, word) {
			rule.Kind = known
		}
	}
	switch {
	case rule.Kind == "":
		return Rule{}, fmt.Errorf("a port cannot be forwarded to a %q; "+
			"name a service, deployment, statefulset, daemonset, replicaset, job or pod", kind)
	case len(validation.IsDNS1123Subdomain(rule.Name)) > 0:
		return Rule{}, fmt.Errorf("%q cannot be the name of a %s; write it as `kubectl get` shows it", name, rule.Kind)
	case rule.Port.Type == intstr.String && len(validation.IsDNS1123Label(rule.Port.StrVal)) == 0:
		return rule, nil
	}
	_, err := ParsePort(port)
	return rule, err
}

// ParsePort reads a port's number.
func ParsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port; give a number from 1 to 65535", text)
	}
	return uint16(port), nil
}

// CheckFree returns an error if one of the earlier rules has the rule's local port.
func CheckFree(rule Rule, earlier []Rule) error {
	for _, other := range earlier {
		if other.LocalPort == rule.LocalPort {
			return fmt.Errorf("port %d is forwarded to both %s and %s; give each its own",
				rule.LocalPort, other.Target(), rule.Target())
		}
	}
	return nil
}
