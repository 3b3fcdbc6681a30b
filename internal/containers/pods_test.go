package containers

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

func TestAPodIsSparedOnlyIfNoContainerOfItCanBeSelected(t *testing.T) {
	n := newNode(t)
	dir := filepath.Join(t.TempDir(), "kubepods-pod1_2.slice/container")
	n.check(os.MkdirAll(dir, 0o700))
	live := map[string]*container{"1": {cgroup: cgroup{dir: dir}, known: Announcement{
		Workload: sensor.Workload{Name: "a", Namespace: "kube-system", PodUID: "1-2"}, PodLabels: map[string]string{"app": "dns"},
	}}}
	for selector, want := range map[string]int{
		"{namespace: ml}": 1, "{labels: {app: llm}}": 1, "{namespace: ml, image: nginx}": 1,
		"{namespace: 'kube-*', name: b}": 0, "{image: nginx}": 0, "{labels: {io.kubernetes.container.name: b}}": 0, "{labels: {app: dns}}": 0,
	} {
		p, err := policy.Parse(policy.Source{Name: "test", Data: []byte("{version: 1, rules: {r: {files: /a, container: " + selector + "}}}")})
		n.check(err)
		if got := new(pods).unselected(live, p); len(got) != want {
			t.Errorf("%s spares %d pods, want %d", selector, len(got), want)
		}
	}
}
