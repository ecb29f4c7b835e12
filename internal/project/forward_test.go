package project

import (
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/internal/project/spec"
)

func forwardsOf(project *Project) (all []string) {
	for _, rule := range project.Forwards {
		all = append(all, fmt.Sprint(rule.LocalPort, " ", rule.AnyLocalPort, " ", rule.Namespace, " ", rule.Target()))
	}
	return all
}

func TestForwardsOfDevloadsFile(t *testing.T) {
	const text = "images: [{name: web}]\nforward:\n  - 8080:svc/web:80\n  - \"9229:Deployments/web:debug\"\n"
	for form, saved := range asPeopleSaveIt(text) {
		inFolder(t, "shop", map[string]string{FileName: saved})
		want(t, form, forwardsOf(mustLoad(t, Options{})),
			[]string{"8080 false  service/web:80", "9229 false  deployment/web:debug"})
	}
	for entry, complaint := range map[string]string{
		"8080":                 "as in 8080:service/web:80",
		"8081:80":              "as in 8080:service/web:80",
		"0:service/web:80":     "from 1 to 65535",
		"81:service/web:80000": "from 1 to 65535",
		"81:ingress/web:80":    "name a service",
		"81:service/Web:80":    "cannot be the name",
		"8080:service/api:80":  "port 8080 is forwarded to both",
	} {
		inFolder(t, "shop", map[string]string{FileName: text + "  - " + entry + "\n"})
		_, err := Load(t.Context(), Options{})
		if err == nil || !strings.Contains(err.Error(), FileName+":5: ") || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%s gives %v", entry, err)
		}
	}
}

func TestForwardsOfSkaffoldsFile(t *testing.T) {
	t.Setenv("STAGE", "test")
	inFolder(t, "shop", map[string]string{"skaffold.yaml": artifacts("[{image: web}]") + `portForward:
  - {resourceType: Service, resourceName: web, port: 80, localPort: 8080}
  - {resourceType: deployment, resourceName: "db-{{.STAGE}}", namespace: "{{.STAGE}}", port: 5432, address: 0.0.0.0}
  - {resourceType: pod, resourceName: debug, port: http}
  - {resourceType: container, resourceName: web, port: 80}
`})
	project := mustLoad(t, Options{Purpose: spec.ToDevelop})
	want(t, "the ports", forwardsOf(project),
		[]string{"8080 false  service/web:80", "5432 true test deployment/db-test:5432", "0 true  pod/debug:http"})
	warnings := strings.Join(project.Warnings, "\n")
	for _, warning := range []string{":7: devload forwards only on loopback", ":9: this port is not forwarded"} {
		if !strings.Contains(warnings, warning) {
			t.Errorf("no %q in %q", warning, warnings)
		}
	}
	want(t, "the warnings of a build", len(mustLoad(t, Options{Purpose: spec.ToBuild}).Warnings), 0)
}
