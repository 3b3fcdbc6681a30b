package containers

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/sensor"
)

func TestMountsAreTheSameThroughPivotRoot(t *testing.T) {
	type mounts = []filetree.Mount
	container := mounts{{ID: 5, Parent: 1, Point: "/"}, {ID: 6, Parent: 5, Point: "/data"}, {ID: 7, Parent: 6, Point: "/data/a"}}
	for stage, all := range map[string]mounts{
		"before": {
			{ID: 1, Point: "/"}, {ID: 2, Parent: 1, Point: "/rootfs2"}, {ID: 3, Parent: 1, Point: "/rootfs/hidden"},
			{ID: 5, Parent: 1, Point: "/rootfs"}, {ID: 6, Parent: 5, Point: "/rootfs/data"}, {ID: 7, Parent: 6, Point: "/rootfs/data/a"},
		},
		"during": append(mounts{{ID: 8, Parent: 5, Point: "/"}, {ID: 2, Parent: 8, Point: "/home"}}, container...),
		"after":  container,
	} {
		if got := beneath(all, 5); !slices.Equal(got, container) {
			t.Errorf("%s: got %v", stage, got)
		}
	}
}

func TestContainersOwnCgroup(t *testing.T) {
	id := strings.Repeat("a", 64)
	for _, test := range []struct{ dir, id, want string }{
		{"/pods/cri-" + id + ".scope/init.scope", id, "/pods/cri-" + id + ".scope"},
		{"/pods/" + id, id, "/pods/" + id},
		{"/pods/other/child", id, "/pods/other/child"},
		{"/system.slice/sys", "sys", "/system.slice/sys"},
	} {
		if got := containersOwn(test.dir, test.id); got != test.want {
			t.Errorf("%s: got %s", test.dir, got)
		}
	}
}

func TestNamesAreBoundedAndKeepWhatIsUsed(t *testing.T) {
	n := newNames()
	n.add(sensor.Workload{ID: "busy"})
	for i := range 10 * generationSize {
		n.add(sensor.Workload{ID: strconv.Itoa(i)})
		if _, found := n.get("busy"); !found {
			t.Fatalf("forgotten after %d others", i)
		}
	}
	if size := len(n.recent) + len(n.older); size > 2*generationSize {
		t.Errorf("holds %d names", size)
	}
}

func TestBadOCIState(t *testing.T) {
	bundle := t.TempDir()
	if err := os.WriteFile(filepath.Join(bundle, "config.json"), []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for state, want := range map[string]string{
		"":                                       "not an OCI container state",
		`{"id": "a", "bundle": "/"}`:             "createRuntime",
		`{"id": "a", "pid": 1, "bundle": "/no"}`: "/no/config.json",
		`{"id": "a", "pid": 1, "bundle": "` + bundle + `"}`: "names no root",
	} {
		if err := RunHook(bundle, strings.NewReader(state)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", state, err, want)
		}
	}
}

func TestAnnouncementWaitsForTheNextSensor(t *testing.T) {
	dir, id := t.TempDir(), "../odd/id"
	if err := announce(dir, Announcement{Workload: sensor.Workload{ID: id}, PID: 7, RootFS: "/rootfs"}); !errors.Is(err, ErrNoSensor) {
		t.Fatalf("got %v", err)
	}
	if got := remembered(dir); len(got) != 1 || got[id].ID != id || got[id].PID != 7 || got[id].RootFS != "" {
		t.Errorf("got %+v", got)
	}
	if forget(dir, id); len(remembered(dir)) > 0 {
		t.Error("still remembered")
	}
}
