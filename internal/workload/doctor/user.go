package doctor

import (
	"cmp"
	"context"
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/workload"
)

// nonRootUser is the ID that distroless and Chainguard images use. It needs no entry in /etc/passwd.
const nonRootUser int64 = 65532

// usualIDs are the IDs that these users have in the images that people build on.
var usualIDs = map[string]int64{"nobody": 65534, "node": 1000}

var namedUser = regexp.MustCompile(`image has non-numeric user \((.*?)\)`)

// userRefused explains a container that does not start because of the user that its image names, or fails to name.
func (e *exam) userRefused(_ context.Context, c podCase) (Finding, bool) {
	var cause string
	id := nonRootUser
	named := namedUser.FindStringSubmatch(c.message)
	switch {
	case c.says("image will run as root"), named != nil && named[1] == "root":
		cause = fmt.Sprintf("the pod sets runAsNonRoot, and %s runs as root", c.name.Short())
	case named != nil:
		cause = fmt.Sprintf("the pod sets runAsNonRoot, and %s gives its user by the name %s, "+
			"where the kubelet needs a number", c.name.Short(), named[1])
		id = cmp.Or(usualIDs[named[1]], nonRootUser)
	case c.says("image has an invalid user id"):
		cause = fmt.Sprintf("the pod sets runAsNonRoot, and the user ID of %s is out of range", c.name.Short())
	case c.says("no users found", "no matching entries in passwd file"):
		cause = fmt.Sprintf("%s names a user that its /etc/passwd lacks", c.name.Short())
	default:
		return Finding{}, false
	}
	fix := fmt.Sprintf("# give USER as a number in the Dockerfile, such as USER %d, or choose the user in the pod;\n"+
		"# if the program's files belong to another user, take that user's number\n", id)
	change := workload.ContainerMerge{SecurityContext: &corev1.SecurityContext{RunAsUser: &id}}
	return c.finding(UserRefused, cause, fix+e.change(c, c.changing(change))), true
}
