package session

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/project"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session/record"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// A project's file may name the context and the namespace that it deploys to. They replace flags that were not
// given, and do nothing more: the guard judges that cluster like any other, and `allow` never reads the file.

// followed is what a command has taken from the project. It does that once.
type followed struct {
	from                     spec.Destination
	setContext, setNamespace bool
	// currentContext is the kubeconfig's current context. It activates profiles even if the project names another.
	currentContext string
}

// ForProject returns the options for a command that opens several sessions, which must all go to one place.
func (o Options) ForProject(ctx context.Context, request BuildRequest, purpose spec.Purpose) (Options, error) {
	read, err := project.LoadIfItDeploys(ctx, o.projectFor(request, purpose))
	if err != nil {
		return o, err
	}
	s := New(o)
	defer s.Close()
	err = s.follow(ctx, read.Destination, true)
	return s.options, err
}

// followLastBuilds is for a load of what the project built last.
func (s *Session) followLastBuilds(ctx context.Context) error {
	read, err := s.readAsLastBuilt(ctx)
	if err != nil {
		return err
	}
	return s.follow(ctx, read.Destination, true)
}

// followProject is for a load of named images. It follows the project only if one of them is the project's own.
func (s *Session) followProject(ctx context.Context, names []image.Name) error {
	if s.options.Target.Cluster != "" || len(names) == 0 {
		return nil
	}
	read, err := s.readAsLastBuilt(ctx)
	switch {
	case err == nil && slices.ContainsFunc(names, read.Builds):
		return s.follow(ctx, read.Destination, true)
	case err != nil && s.options.Target.Context == "" && project.MayPinContextOf(s.options.File, names):
		return problem.Config.Errorf(
			"%w\nThat file may name the context to load into; mend it, or choose with --context", err)
	case err != nil && s.options.Rollout != "" && s.options.Namespace == "" && !s.options.AllNamespaces:
		event.Warnf(ctx, "the project's namespace does not apply, since its file has a fault: %s", err)
	}
	return nil
}

// ConnectToLook is Connect for a command that looks at what loads have left. It takes only the context from the
// project, and only if no image is named or one of the named images is the project's.
func (s *Session) ConnectToLook(ctx context.Context, typed []string) error {
	if err := s.followToLook(ctx, typed); err != nil {
		return err
	}
	return s.Connect(ctx)
}

func (s *Session) followToLook(ctx context.Context, typed []string) error {
	if s.options.Target.Context+s.options.Target.Cluster != "" {
		return nil
	}
	read, err := s.readAsLastBuilt(ctx)
	if err != nil {
		event.Warnf(ctx, "the current context is taken, since the project's file has a fault: %s", err)
		return nil
	}
	isOwn := func(text string) bool {
		name, _ := image.ParseName(text)
		_, err := read.Select([]string{text})
		return err == nil || read.Builds(name)
	}
	if len(typed) > 0 && !slices.ContainsFunc(typed, isOwn) {
		return nil
	}
	return s.follow(ctx, read.Destination, false)
}

// namesIn returns the names that a load gives or takes.
func namesIn(sources []image.Source) (names []image.Name) {
	for _, each := range sources {
		for _, typed := range []string{each.From, each.As} {
			if name, err := image.ParseName(typed); err == nil {
				names = append(names, name)
			}
		}
	}
	return names
}

// readAsLastBuilt turns on the profiles of the newest build, since a load has no flag for them.
func (s *Session) readAsLastBuilt(ctx context.Context) (*project.Project, error) {
	needsNamespace := s.options.Rollout != "" && s.options.Namespace == "" && !s.options.AllNamespaces
	if !project.MayPinContext(s.options.File) && (!needsNamespace || !project.MayDeploy(s.options.File)) {
		return &project.Project{}, nil
	}
	options := s.options.Project()
	recorded, _ := s.record() // The load reports a record that cannot be read.
	builds, _ := recorded.Builds()
	if len(options.Profiles) == 0 && len(builds) > 0 {
		newest := slices.MaxFunc(builds, func(a, b record.Build) int {
			return recorded.SavedAt(a).Compare(recorded.SavedAt(b))
		})
		options.Profiles = strings.FieldsFunc(newest.Profiles, func(r rune) bool { return r == ',' })
	}
	read, err := project.LoadIfItDeploys(ctx, options)
	if err != nil && s.options.Target.Context+s.options.Target.Cluster != "" && s.options.Rollout == "" {
		return &project.Project{}, nil // This load needs nothing of the project.
	}
	return read, err
}

// follow fills in the context and the namespace. A build that will not load takes only the context, for its platform.
func (s *Session) follow(ctx context.Context, to spec.Destination, willLoad bool) error {
	if s.options.followed != nil {
		s.warnOfNewDestination(ctx, to)
		return nil
	}
	s.options.followed = &followed{from: to}
	if err := s.followContext(ctx, to.Contexts, willLoad); err != nil {
		return err
	}
	if willLoad && s.hasAPI() && s.options.Namespace == "" && !s.options.AllNamespaces {
		s.followNamespace(ctx, to.Namespaces)
	}
	return nil
}

func (s *Session) followContext(ctx context.Context, choices []spec.Choice, willLoad bool) error {
	at := slices.IndexFunc(choices, func(each spec.Choice) bool { return each.Value != "" })
	if at < 0 || !s.hasAPI() || s.cluster != nil {
		return nil
	}
	named, current := choices[at], kube.CurrentContext(s.options.Target.Kubeconfig)
	if s.options.Target.Context != "" {
		if check := s.options.CheckContext; check != nil {
			return check(s.options.Target.Context, current, named.Value, named.Place)
		}
		return nil
	}
	for _, other := range choices {
		otherContext := cmp.Or(other.Value, current)
		if willLoad && otherContext != named.Value {
			return problem.Config.Errorf("%s is for the context %s, but %s for %s; "+
				"devload serves one cluster at a time, so choose with --context",
				named.Place, named.Value, other.Place, otherContext)
		}
	}
	if named.Value != current {
		event.Notef(ctx, "Taking the context %s from %s", named.Value, named.Place)
	}
	s.options.followed.setContext, s.options.followed.currentContext = true, current
	s.options.Target.Context = named.Value
	s.clients = s.engines.WithContext(named.Value)
	return nil
}

func (s *Session) followNamespace(ctx context.Context, choices []spec.Choice) {
	if len(choices) == 0 {
		return
	}
	first := choices[0]
	if first.Value != "" {
		s.options.Namespace, s.options.followed.setNamespace = first.Value, true
	}
	if s.options.Rollout == "" {
		return
	}
	if first.Value != "" {
		event.Notef(ctx, "Taking the namespace %s from %s", first.Value, first.Place)
	}
	if at := slices.IndexFunc(choices, func(each spec.Choice) bool { return each.Value != first.Value }); at >= 0 {
		event.Warnf(ctx, "%s deploys to %s, but only %s is rolled out; pass -n or -A",
			choices[at].Place, describeNamespace(choices[at]), describeNamespace(first))
	}
}

func describeNamespace(choice spec.Choice) string {
	if choice.Value == "" {
		return "the context's namespace"
	}
	return "the namespace " + choice.Value
}

// warnOfNewDestination warns if dev has read the project again, and found another destination.
func (s *Session) warnOfNewDestination(ctx context.Context, to spec.Destination) {
	before := s.options.followed.from
	isSame := func(a, b spec.Choice) bool { return a.Value == b.Value }
	if !slices.EqualFunc(before.Contexts, to.Contexts, isSame) ||
		!slices.EqualFunc(before.Namespaces, to.Namespaces, isSame) {
		event.WarnOncef(ctx, "the project deploys to another context or namespace than at the start; "+
			"start dev again to go there")
	}
}
