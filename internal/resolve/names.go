package resolve

import (
	"path"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/spec"
)

var systemDirectories = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

// acceptNames lets a program that is known by its arguments be started by these names of its executable, and no others.
func (b binder) acceptNames(p spec.Path, real string) {
	if b.program.Names == nil {
		b.program.Names = map[string]bool{}
	}
	names := []string{real}
	if !p.IsWild() {
		names = append(names, p.Pattern)
	}
	// Where /bin is /usr/bin, either will do.
	for _, name := range slices.Clone(names) {
		for _, dir := range systemDirectories {
			if m := b.Find(path.Join(dir, path.Base(name))); m.Real == real && m.RootOnly {
				names = append(names, path.Join(dir, path.Base(name)))
			}
		}
	}
	// Python finds its own libraries by looking its name up in PATH.
	searches := strings.HasPrefix(path.Base(real), "python") || strings.HasPrefix(path.Base(real), "pypy")
	for _, name := range names {
		if _, known := b.program.Names[name]; known {
			continue
		}
		b.program.Names[name], b.program.Names[path.Base(name)] = false, searches
		if start := plan.SearchPath + path.Dir(name) + ":"; searches && !slices.Contains(b.program.SearchPaths, plan.Text{Bytes: start}) {
			b.acceptSearchPaths(nil, path.Dir(name))
		}
	}
}

// acceptSearchPaths accepts each PATH that has dir after up to three system directories, of which these are the first.
func (b binder) acceptSearchPaths(first []string, dir string) {
	start := plan.SearchPath + strings.Join(append(slices.Clip(first), dir), ":")
	b.program.SearchPaths = append(b.program.SearchPaths, plan.Text{Bytes: start + ":"}, plan.Text{Bytes: start + "\x00", Whole: true})
	for _, next := range systemDirectories {
		if len(first) < 3 && next != dir && !slices.Contains(first, next) {
			b.acceptSearchPaths(append(slices.Clip(first), next), dir)
		}
	}
}
