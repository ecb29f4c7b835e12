package project

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/project/manifests"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
)

// wellKnown are programs that projects run but seldom build.
var wellKnown = strings.Fields(`adminer alpine bash busybox caddy cassandra clickhouse-server consul couchdb curl
	debian elasticsearch envoy etcd fluent-bit fluentd golang grafana haproxy httpd influxdb kafka keycloak kibana
	kube-rbac-proxy kubectl localstack mailhog mailpit mariadb memcached minio mongo mongodb mysql nats neo4j nginx
	nginx-unprivileged node oauth2-proxy openjdk opensearch pause pgadmin4 pgbouncer pgvector postgis postgres
	postgresql prometheus python qdrant rabbitmq redis redis-stack redpanda registry traefik ubuntu valkey vault
	zookeeper`)

func lastPart(name string) string { return path.Base(spec.Repository(name)) }

// looksPublished reports whether a name's tag is a version, as in postgres:17.
func looksPublished(name string) bool {
	tag := strings.TrimPrefix(parsed(name).Tag(), "v")
	return tag == "" || strings.ContainsAny(tag[:1], "0123456789") || strings.Contains(tag, "alpine")
}

// looksLocal reports whether a name seems to be in no registry, as app:latest and acme/app:dev do.
func looksLocal(name string) bool {
	owner, _, hasOwner := strings.Cut(name, "/")
	isForDevelopment := manifests.SoundsLikeDevelopment(parsed(name).Tag()) || strings.HasPrefix(owner, "localhost")
	return !looksPublished(name) && (!hasOwner || isForDevelopment)
}

// isThirdParty reports whether a name is of a well-known program, or of an image that the build starts from.
// Under such a name, the build would take that image's place in the engine and on the nodes.
func isThirdParty(name string, needs []build.Need) bool {
	if slices.ContainsFunc(needs, func(need build.Need) bool { return parsed(need.Name) == parsed(name) }) {
		return true
	}
	isBase := func(need build.Need) bool { return parsed(need.Name).Repository() == parsed(name).Repository() }
	isKnown := slices.Contains(wellKnown, lastPart(name)) || slices.ContainsFunc(needs, isBase)
	return isKnown && !manifests.SoundsLikeDevelopment(parsed(name).Tag())
}

// likeness is why a container seems to be meant for one of the project's images. A lower one is surer.
type likeness int

const (
	sameRepository likeness = iota
	sameWord
	sameEnding
	sameLabel
	onlyOne
	unlike
)

// candidate is one of the project's images, with what could tie it to a container.
type candidate struct {
	*spec.Image
	folder string
	words  []string
	needs  []build.Need
	// isBase is true if another image starts from it, so that it must keep its name.
	isBase bool
}

func candidatesOf(ctx context.Context, images []spec.Image, root string) (all []*candidate) {
	for i, each := range images {
		plain, _ := spec.Unwrap(each.Builder)
		if each.OnDemand || each.Intermediate || plain == nil {
			continue
		}
		found := &candidate{
			Image: &images[i], folder: sourceOf(each), needs: each.Needs(ctx, build.Options{}),
			words: append([]string{lastPart(each.Name)}, each.Labels...),
		}
		if dockerfile, isDockerfile := plain.(*build.Dockerfile); isDockerfile {
			found.folder = dockerfile.Context
		}
		if dockerfileOf(each) == filepath.Join(root, "Dockerfile") && isKubebuilders(root) {
			found.words = append(found.words, "controller")
		}
		all = append(all, found)
	}
	for _, each := range all {
		each.isBase = slices.ContainsFunc(all, func(other *candidate) bool {
			isIt := func(need build.Need) bool { return parsed(need.Name) == parsed(each.Name) }
			return slices.ContainsFunc(other.needs, isIt)
		})
	}
	return all
}

func (c *candidate) hasWord(word string) bool { return slices.Contains(c.words, word) }

// likenessTo compares the image with a container. owners are names that the project's own images may start with.
// isAlone says that the container's manifests go with this image, and with no other.
func (c *candidate) likenessTo(container manifests.Container, owners []string, isAlone bool) likeness {
	name := container.Typed
	switch {
	case container.IsPlaceholder && slices.ContainsFunc(container.Labels, c.hasWord):
		return sameLabel
	case container.IsPlaceholder && isAlone:
		return onlyOne
	case container.Name.Tag() == "" || isThirdParty(name, c.needs):
		return unlike
	case container.Name.Repository() == parsed(c.Name).Repository():
		return sameRepository
	case c.isBase:
		return unlike
	case c.hasWord(lastPart(name)) || container.Original != "" && c.hasWord(lastPart(container.Original)):
		return sameWord
	}
	return c.weakLikenessTo(container, owners, isAlone)
}

// weakLikenessTo counts a sign only if the name could be the project's own, and not a release of someone else's.
func (c *candidate) weakLikenessTo(container manifests.Container, owners []string, isAlone bool) likeness {
	name := container.Typed
	isOwned := slices.ContainsFunc(owners, func(owner string) bool {
		isInPath := strings.Contains("/"+spec.Repository(name)+"/", "/"+owner+"/")
		return isInPath || strings.HasPrefix(lastPart(name), owner+"-")
	})
	isUnpublished := !looksPublished(name) || container.Original != "" && !looksPublished(container.Original)
	switch {
	case !isOwned && !isUnpublished:
		return unlike
	case slices.ContainsFunc(c.words, func(word string) bool { return strings.HasSuffix(lastPart(name), "-"+word) }):
		return sameEnding
	case slices.ContainsFunc(container.Labels, c.hasWord):
		return sameLabel
	case isAlone && (isOwned || looksLocal(name) || container.Original != "" && looksLocal(container.Original)):
		return onlyOne
	}
	return unlike
}

// match ties one of the project's images to a container.
type match struct {
	image     *candidate
	container manifests.Container
	likeness  likeness
}

// matchesIn ties each image to at most one name of a set, and each name to at most one image, the surest first.
func matchesIn(set manifests.Set, containers []manifests.Container, images []*candidate, root string) (found []match) {
	owners := []string{lastPart(nameAfter(root))}
	alone := imageBeside(set, images, root)
	// Of two images that are alike, the one beside the manifests comes first.
	if at := slices.Index(images, alone); at > 0 {
		images = slices.Concat([]*candidate{alone}, images[:at], images[at+1:])
	}
	for wanted := range unlike {
		for _, each := range images {
			if slices.ContainsFunc(found, func(m match) bool { return m.image == each }) {
				continue
			}
			alike := slices.DeleteFunc(slices.Clone(containers), func(container manifests.Container) bool {
				isTaken := slices.ContainsFunc(found, func(m match) bool { return isSameImage(m.container, container) })
				return isTaken || each.likenessTo(container, owners, each == alone) != wanted
			})
			isAnother := func(other manifests.Container) bool { return !isSameImage(other, alike[0]) }
			if len(alike) > 0 && !slices.ContainsFunc(alike, isAnother) {
				found = append(found, match{each, alike[0], wanted})
				owners = append(owners, path.Dir(spec.Repository(alike[0].Typed))) // Such as ghcr.io/acme.
			}
		}
	}
	return found
}

func isSameImage(a, b manifests.Container) bool { return a.Name.Repository() == b.Name.Repository() }

// imageBeside returns the project's only image, or else the only one whose subfolder holds the set. It may be nil.
func imageBeside(set manifests.Set, images []*candidate, root string) *candidate {
	beside := slices.DeleteFunc(slices.Clone(images), func(each *candidate) bool { return each.isBase })
	if len(beside) > 1 {
		beside = slices.DeleteFunc(beside, func(each *candidate) bool {
			return each.folder == root || !hostpath.IsWithin(each.folder, set.Folder)
		})
	}
	if len(beside) != 1 {
		return nil
	}
	return beside[0]
}

// rename gives the image the container's name. If that is a guess, it returns a sentence that says why.
func (m match) rename(all []spec.Image, where string) (reason string) {
	name := spec.WithDefaultTag(m.container.Typed)
	isTaken := slices.ContainsFunc(all, func(each spec.Image) bool { return parsed(each.Name) == parsed(name) })
	if m.container.IsPlaceholder {
		return fmt.Sprintf("%s takes the place of the nginx that `helm create` wrote into %s. "+
			"Check that service.port is your program's port.", m.image.Name, where)
	}
	if m.image.isBase || isTaken {
		return ""
	}
	before := m.image.words[0]
	m.image.Name = name
	switch m.likeness {
	case sameLabel:
		return fmt.Sprintf("%s is named %s, since that is what %s has for %[1]s.", before, name, where)
	case onlyOne:
		return fmt.Sprintf("%s is named %s, since no other image in %s could be yours.", before, name, where)
	default:
		return ""
	}
}
