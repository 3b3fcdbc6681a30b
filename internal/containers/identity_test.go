package containers

import (
	"reflect"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/sensor"
)

func TestSourcesMergeTheSameInEveryOrder(t *testing.T) {
	words := []Announcement{
		{Source: viaHook, Engine: bareRuntime, Workload: sensor.Workload{ID: "1", Name: "1", Image: "guess", PodUID: "u"}, Labels: map[string]string{"note": "a", "app": "guess"}},
		{Source: viaAPI, Engine: docker, Workload: sensor.Workload{ID: "1", Name: "k8s_web", Image: "nginx"}, Labels: map[string]string{"tier": "b"}},
		{Source: viaCRI, Engine: docker, Workload: sensor.Workload{ID: "1", Name: "web", Namespace: "ml", Pod: "p"}, Labels: map[string]string{"app": "llm"}},
	}
	want := Announcement{
		Source: viaCRI, Engine: docker, Workload: sensor.Workload{ID: "1", Name: "web", Image: "nginx", Namespace: "ml", Pod: "p", PodUID: "u"},
		Labels: map[string]string{"note": "a", "tier": "b", "app": "llm"},
	}
	for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}, {2, 0, 1, 0}} {
		heard, got := identity{}, Announcement{}
		for _, i := range order {
			got = heard.hear(words[i])
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("in the order %v: %+v", order, got)
		}
	}
}

func TestAnImageIsSelectedHoweverItWasTyped(t *testing.T) {
	id := strings.Repeat("ab", 32)
	for _, c := range []struct {
		typed, pattern string
		want           bool
	}{
		{"nginx", "nginx:*", true},
		{"nginx", "docker.io/library/nginx:latest", true},
		{"docker.io/library/nginx:latest", "nginx", true},
		{"docker.io/library/nginx:1.27", "nginx:1.*", true},
		{"example.test/app", "example.test/app:latest", true},
		{"sha256:" + id, "sha256:" + id, true},
		{"nginx:1.27", "docker.io/nginx:1.27", true},
		{"nginx:1.27@sha256:" + id, "docker.io/library/nginx:1.27", true},
		{"nginx:1.27@sha256:" + id, "nginx@sha256:" + id, true},
		{"nginx@sha256:" + id, "nginx:*", true},
		{"nginx@sha256:" + id, "nginx", false},
		{"nginx:1.27", "nginx", false},
		{"example.test/nginx", "nginx", false},
		{"", "*nginx*", false},
	} {
		for _, a := range []Announcement{named(docker, "1", "/web", c.typed, nil), fromAnnotations("1", map[string]string{imageKeys[0]: c.typed})} {
			if got := (&spec.Selector{Image: c.pattern}).Matches(a.container()); got != c.want {
				t.Errorf("under %s, %q matches %q: %t", a.Engine, c.pattern, c.typed, got)
			}
		}
	}
	var pulled Announcement
	pulled.Image, pulled.ImageAliases = imageOf(nil, "nginx:1.27", "docker.io/library/nginx@sha256:"+id)
	if !(&spec.Selector{Image: "nginx@sha256:" + id}).Matches(pulled.container()) {
		t.Errorf("an image that was pulled by its tag lacks its digest: %q", pulled.ImageAliases)
	}
}
