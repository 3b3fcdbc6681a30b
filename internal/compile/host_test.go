package compile_test

import (
	"io/fs"
	"path"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/compile"
	"github.com/lintel/lintel/internal/eval"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/resolve"
	"github.com/lintel/lintel/policy"
)

// tree is a host as data. Directories are implied by what is in them.
type tree struct {
	mounts []filetree.Mount
	files  map[string]file
	clock  int64
}

type file struct {
	filetree.FileInfo
	// text is a regular file's content, or a symlink's target.
	text string
}

func newTree(paths ...string) *tree {
	t := &tree{files: map[string]file{}}
	t.mount("/", 1, "/", "ext4")
	for _, name := range paths {
		t.put(name, 0o755, 0, "")
	}
	return t
}

func (t *tree) put(name string, mode fs.FileMode, uid uint32, text string) {
	t.clock++
	t.files[name] = file{filetree.FileInfo{Mode: mode, UID: uid, Changed: t.clock}, text}
	if parent, ok := t.files[path.Dir(name)]; ok {
		parent.Changed = t.clock
		t.files[path.Dir(name)] = parent
	} else {
		t.put(path.Dir(name), fs.ModeDir|0o755, 0, "")
	}
}

// mount puts a filesystem on top of whatever the point is on.
func (t *tree) mount(point string, device uint32, root, filesystem string) {
	mount := filetree.Mount{ID: len(t.mounts) + 1, Device: filetree.Device{Major: 8, Minor: device}, Root: root, Point: point, Type: filesystem}
	for _, under := range t.mounts {
		if under.Point == "/" || strings.HasPrefix(point+"/", under.Point+"/") {
			mount.Parent = under.ID
		}
	}
	t.mounts = append(t.mounts, mount)
	t.put(point, fs.ModeDir|0o755, 0, "")
}

func (t *tree) Mounts() ([]filetree.Mount, error) {
	return append([]filetree.Mount{}, t.mounts...), nil
}

func (t *tree) Lstat(name string) (filetree.FileInfo, error) {
	if found, ok := t.files[name]; ok {
		return found.FileInfo, nil
	}
	return filetree.FileInfo{}, fs.ErrNotExist
}

func (t *tree) ReadLink(name string) (string, error) { return t.files[name].text, nil }

func (t *tree) ReadStart(name string, _ int) ([]byte, error) { return []byte(t.files[name].text), nil }

func (t *tree) ReadDir(dir string) (names []string, _ error) {
	for name := range t.files {
		if name != "/" && path.Dir(name) == dir {
			names = append(names, path.Base(name))
		}
	}
	return names, nil
}

func parsed(t *testing.T, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse(policy.Source{Name: "p.yaml", Data: []byte("version: 1\n" + text)})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func compiled(t *testing.T, host policy.Host, text string) *policy.Compiled {
	t.Helper()
	c, err := policy.Compile(parsed(t, text), host, policy.CompileOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func recompiled(t *testing.T, before *policy.Compiled, host policy.Host, text string) *policy.Compiled {
	t.Helper()
	return resumed(t, compile.New(parsed(t, text), policy.CompileOptions{}), before, host, nil)
}

func resumed(t *testing.T, compiler *compile.Compiler, before *policy.Compiled, host policy.Host, gone map[filetree.Device]bool) *policy.Compiled {
	t.Helper()
	c, err := compiler.Compile(host, compile.Earlier{Earlier: resolve.Earlier{Memory: before.Plan.Memory, Gone: gone}})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// wantRules wants each path to be refused to a stranger by this rule, or with "" allowed.
func wantRules(t *testing.T, c *policy.Compiled, want map[string]string) {
	t.Helper()
	for name, rule := range want {
		if got := c.DecideFile(eval.Identity{}, policy.Read, name); got.Rule != rule || got.Allowed != (rule == "") {
			t.Errorf("%s: got %+v, want rule %q", name, got, rule)
		}
	}
}

func wantSaid(t *testing.T, said error, part string) {
	t.Helper()
	if said == nil || !strings.Contains(said.Error(), part) {
		t.Errorf("got %v, want something with %q", said, part)
	}
}
