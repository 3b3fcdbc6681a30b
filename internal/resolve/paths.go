package resolve

import (
	"path"
	"slices"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/spec"
)

// Path is one file or directory that a path in the policy stands for on the host.
type Path struct {
	Path spec.Path
	Real string
	// Rule is set for a rule's files. Program is set for a program's executable, script, code or heirs.
	Rule    *spec.Rule
	Program *spec.Program
	// Trusted is set when only updaters may change it.
	Trusted bool
	Exists  bool
}

// Paths lists what a policy's paths stand for on the host now. It leaves out those in containers,
// and of the matches of a "*" it has only the first 40,000 in all.
func Paths(policy *spec.Policy, resolved *Result, files filetree.View) (all []Path) {
	walker := filetree.NewWalker(files, resolved.Mounts)
	walker.Follows = func(rootOnly bool) bool { return rootOnly }
	var written []Path
	for _, rule := range policy.Rules {
		for i := 0; rule.Kind == kind.Files && rule.Container == nil && i < len(rule.Paths); i++ {
			written = append(written, Path{Path: rule.Paths[i], Rule: rule})
		}
	}
	listed := map[*spec.Program]bool{nil: true}
	for _, program := range resolved.Plan.Programs {
		if source := program.Source; !listed[source] && source.Container == nil {
			listed[source] = true
			isTrusted := program.Granted || slices.Contains(policy.Updaters, source)
			for _, p := range codeOf(source, walker) {
				written = append(written, Path{Path: p, Program: source, Trusted: isTrusted})
			}
		}
	}
	patterns := 0
	for _, entry := range written {
		patterns += countWild([]spec.Path{entry.Path})
	}
	walker.Limit = maxMatches / max(patterns, 1)
	for _, entry := range written {
		for _, m := range walker.Resolve(entry.Path.Pattern) {
			entry.Real, entry.Exists = m.Real, m.Exists
			all = append(all, entry)
		}
	}
	return all
}

// codeOf lists the paths that a program runs or loads, with the interpreter that a script names.
func codeOf(program *spec.Program, walker *filetree.Walker) (paths []spec.Path) {
	for _, own := range program.Files() {
		paths = append(paths, own)
		for _, m := range walker.Resolve(own.Pattern) {
			if program.Interpreter != nil || !m.Info.Mode.IsRegular() {
				continue
			}
			name, _ := filetree.SplitShebang(filetree.ReadShebang(walker.Files, m.Real))
			interpreter := spec.Path{Pattern: path.Clean(name), Position: own.Position}
			if path.IsAbs(name) && !slices.Contains(paths, interpreter) {
				paths = append(paths, interpreter)
			}
		}
	}
	if program.Interpreter != nil {
		paths = append(paths, *program.Interpreter)
	}
	return slices.Concat(paths, program.Code, program.Inherit)
}
