package host

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/lintel/lintel/policy"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// largeHost has a policy with two paths in each of some directories, of which only the first exists.
func largeHost(t testing.TB, dirs int) (root string, compile func() *policy.Compiled) {
	root = t.TempDir()
	var text strings.Builder
	text.WriteString("version: 1\nrules:\n  r:\n    files:\n")
	for i := range dirs {
		dir := fmt.Sprintf("/srv/%d/%d", i/10, i)
		check(t, os.MkdirAll(root+dir, 0o755))
		check(t, os.WriteFile(root+dir+"/key", nil, 0o600))
		fmt.Fprintf(&text, "    - %s/key\n    - %s/later\n", dir, dir)
	}
	parsed, err := policy.Parse(policy.Source{Data: []byte(text.String())})
	check(t, err)
	files := New(root)
	return root, func() *policy.Compiled {
		compiled, err := policy.Compile(parsed, policy.Host{Files: files}, policy.CompileOptions{})
		check(t, err)
		return compiled
	}
}

func TestANewSymlinkInALargePolicyIsSeenAtTheNextPoll(t *testing.T) {
	root, compile := largeHost(t, 500)
	link := func(path string) {
		check(t, os.RemoveAll(root+path))
		check(t, os.Symlink("/elsewhere", root+path))
	}
	wantStale := func(c *policy.Compiled, want bool, when string) {
		t.Helper()
		if c.Stale() != want {
			t.Errorf("%s: want stale to be %t", when, want)
		}
	}

	c := compile()
	link("/srv/41/410/key")
	wantStale(c, true, "before the first poll")

	for when, change := range map[string]func(*policy.Compiled){
		"in place of a file":      func(*policy.Compiled) { link("/srv/42/420/key") },
		"in place of a directory": func(*policy.Compiled) { link("/srv/43") },
		"where nothing was":       func(*policy.Compiled) { link("/srv/44/440/later") },
		"over another symlink": func(*policy.Compiled) {
			check(t, os.Symlink("/other", root+"/new"))
			check(t, os.Rename(root+"/new", root+"/srv/41/410/key"))
		},
		"in a directory that has taken another's place": func(c *policy.Compiled) {
			check(t, os.Rename(root+"/srv/45", root+"/old"))
			check(t, os.MkdirAll(root+"/srv/45/450", 0o755))
			wantStale(c, false, "with only a new directory")
			link("/srv/45/450/key")
		},
		"after more news than is kept": func(c *policy.Compiled) {
			for i := range 20_000 {
				check(t, os.Link(root+"/srv/0/0/key", filepath.Join(root, "srv", fmt.Sprint("noise", i))))
			}
			link("/srv/46/460/key")
		},
	} {
		c := compile()
		wantStale(c, false, "with no change")
		check(t, os.WriteFile(root+"/new", nil, 0o600))
		check(t, os.Rename(root+"/new", root+"/srv/0/1/key"))
		wantStale(c, false, "with only a new file")
		change(c)
		wantStale(c, true, when)
	}
}

func TestAPolicyThatIsGoneGivesItsWatchesBack(t *testing.T) {
	files := New(t.TempDir()).(*view)
	kept, dropped := files.WatchDirs(), files.WatchDirs()
	check(t, os.Mkdir(files.root+"/other", 0o755))
	kept.Add("/")
	dropped.Add("/")
	dropped.Add("/other")
	inKernel := func() int {
		info, err := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", files.notifier.fd))
		check(t, err)
		return strings.Count(string(info), "inotify wd:")
	}
	if got := inKernel(); got != 2 {
		t.Fatalf("the kernel has %d watches", got)
	}
	runtime.KeepAlive(dropped)
	for inKernel() > 1 {
		runtime.GC()
		time.Sleep(time.Millisecond)
	}
	check(t, os.Mkdir(files.root+"/new", 0o755))
	if got := kept.Appeared(); !got["/new"] {
		t.Errorf("the watch that was kept gave %v", got)
	}
}

func BenchmarkIdlePoll(b *testing.B) {
	_, compile := largeHost(b, 5000)
	c := compile()
	c.Stale()
	for b.Loop() {
		c.Stale()
	}
}
