package compile_test

import (
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/lintel/lintel/internal/compile"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/policy"
)

// follower compiles one policy as the sensor does, each time on top of the last.
type follower struct {
	*policy.Compiled
	t        *testing.T
	compiler *compile.Compiler
}

func newFollower(t *testing.T, host policy.Host, text string) *follower {
	t.Helper()
	f := &follower{t: t, compiler: compile.New(parsed(t, text), policy.CompileOptions{Force: true})}
	var err error
	if f.Compiled, err = f.compiler.Compile(host, compile.Earlier{}); err != nil {
		t.Fatal(err)
	}
	return f
}

// follow lets the polls have their turns first.
func (f *follower) follow(host policy.Host, gone map[filetree.Device]bool) {
	f.t.Helper()
	for range 6 {
		f.Stale()
	}
	f.Compiled = resumed(f.t, f.compiler, f.Compiled, host, gone)
}

// followUnpolled is for a host so busy that each poll ends at its first check.
func (f *follower) followUnpolled(host policy.Host) {
	f.t.Helper()
	f.Compiled = resumed(f.t, f.compiler, f.Compiled, host, nil)
}

func manyPaths(files *tree) string {
	var paths []string
	for i := range 256 {
		paths = append(paths, fmt.Sprint("/many/", i))
		files.put(paths[i], 0o644, 0, "")
	}
	return fmt.Sprintf("  many: {files: [%s]}\n", strings.Join(paths, ", "))
}

func TestAMountOrAContainerCostsOnlyItsOwnPaths(t *testing.T) {
	files := countingTree{looks: new(int), tree: newTree("/srv/keys/a", "/srv/keys/db/a", "/upper/fs/a", "/upper/work/a")}
	files.mount("/srv/keys/db", 2, "/", "xfs")
	host := policy.Host{Files: files}
	c := newFollower(t, host, "rules:\n  keys: {files: [/srv/keys]}\n  db: {files: [/srv/keys/db]}\n"+
		"  models: {container: {name: web}, files: [/models, /run/*.key], read: [/bin/server]}\n"+manyPaths(files.tree))
	web := webOn(10, 100).Containers
	root := &web[0].Files.(*tree).mounts[0]
	root.UpperDir, root.WorkDir = "/upper/fs", "/upper/work"
	for _, step := range []struct {
		change func()
		want   map[string]string
	}{
		{func() { files.mount("/srv/keys/disk", 3, "/", "xfs") }, map[string]string{"/srv/keys/disk/a": "keys", "/srv/keys/db/a": "db"}},
		{func() { host.Containers = web }, map[string]string{"/upper/fs/models/a": "models", "/upper/fs/run/a.key": "models", "/srv/keys/disk/a": "keys"}},
		{func() { host.Containers = nil }, map[string]string{"/upper/fs/models/a": "", "/many/7": "many"}},
	} {
		step.change()
		*files.looks = 0
		// Most of these are one turn of the watch's checks.
		if c.followUnpolled(host); *files.looks > 100 {
			t.Errorf("for %v, %d files were looked at", step.want, *files.looks)
		}
		wantRules(t, c.Compiled, step.want)
	}
}

func TestABusyHostsSymlinksAreStillFollowed(t *testing.T) {
	files := newTree("/v1/key", "/v2/key", "/srv/certs/a", "/data/certs/a")
	files.put("/srv/keys", fs.ModeSymlink, 0, "/v1")
	host := policy.Host{Files: files}
	c := newFollower(t, host, "rules:\n  keys: {files: [/srv/keys, /srv/certs]}\n")
	files.put("/srv/keys", fs.ModeSymlink, 0, "/v2")
	files.put("/srv/certs", fs.ModeSymlink, 0, "/data/certs")
	for range 5 {
		c.followUnpolled(host)
	}
	wantRules(t, c.Compiled, map[string]string{"/v2/key": "keys", "/data/certs/a": "keys"})
}

func TestAFilesystemThatLeavesSysLeavesItsFence(t *testing.T) {
	files := newTree("/bin/fenced")
	files.mount("/sys", 2, "/", "sysfs")
	files.mount("/sys/kernel/debug", 3, "/", "debugfs")
	host, debug := policy.Host{Files: files}, filetree.Location{Device: filetree.Device{Major: 8, Minor: 3}, Path: "/"}
	c := newFollower(t, host, "programs: {fenced: {exe: /bin/fenced, only_reads: [/sys]}}")
	files.mounts = files.mounts[:2]
	files.mount("/elsewhere", 3, "/", "debugfs")
	before := c.Plan.Marks[debug]
	if c.follow(host, nil); before == nil || c.Plan.Marks[debug] != nil {
		t.Errorf("its mark was %v, and is %v", before, c.Plan.Marks[debug])
	}
}

func TestPollingDoesNotHoldAPlanInMemory(t *testing.T) {
	c := newFollower(t, policy.Host{Files: newTree()}, "rules: {r: {files: [/a]}}")
	held, isStale := weak.Make(c.Plan), c.Watch.Stale
	c.Compiled = nil
	runtime.GC()
	if isHeld := held.Value() != nil; isStale() || isHeld {
		t.Errorf("it is stale, or its plan is held: %t", isHeld)
	}
	runtime.KeepAlive(c.compiler)
}

// spiedTree tells of each look at a file.
type spiedTree struct {
	*tree
	onLook func(name string)
}

func (t *spiedTree) Lstat(name string) (filetree.FileInfo, error) {
	t.onLook(name)
	return t.tree.Lstat(name)
}

func TestFollowingDoesNotLookIntoALaterFUSEMount(t *testing.T) {
	files := &spiedTree{newTree("/srv/real/key", "/home/root/key"), func(string) {}}
	files.put("/srv/real/link", fs.ModeSymlink, 0, "key")
	host := policy.Host{Files: files}
	c := newFollower(t, host, "rules:\n  keys: {files: [/srv/real/link, /srv/later, /home/*/key]}\n")
	for i, point := range []string{"/srv/real", "/srv/later", "/home/root"} {
		files.mount(point, uint32(2+i), "/", "fuse.x")
	}
	files.onLook = func(name string) {
		if strings.HasPrefix(name, "/srv/") || strings.HasPrefix(name, "/home/") {
			t.Errorf("%s was looked at", name)
		}
	}
	for range 2 {
		c.follow(host, nil)
	}
}

func TestAPollThatHangsHoldsUpNoCompile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := &spiedTree{newTree("/v2/key"), func(string) {}}
		host, answer := policy.Host{Files: files}, make(chan struct{})
		defer close(answer)
		c := newFollower(t, host, "rules: {keys: {files: [/srv/keys]}}")
		files.onLook = func(string) { <-answer }
		go c.Stale()
		synctest.Wait()
		files.onLook = func(string) {}
		files.put("/srv/keys", fs.ModeSymlink, 0, "/v2")
		time.Sleep(time.Minute)
		c.followUnpolled(host)
		wantRules(t, c.Compiled, map[string]string{"/v2/key": "keys"})
	})
}
