package resolve

import (
	"path"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/spec"
)

// A script runs as well under another interpreter of its family, as with "bash job" for one that names /bin/sh.
var (
	shells  = []string{"sh", "dash", "bash", "ash", "ksh", "mksh", "zsh"}
	pythons = []string{"python3*"}
)

// bindSuspects marks every file by which a process may be a program that confines it. Grants need certainty, and
// confinements must not.
func (b binder) bindSuspects() {
	d := b.definition
	if !b.program.Binds || !b.program.HasExe {
		return
	}
	b.program.ScriptArgs = b.text(d, d.Args, d.Args != nil && !d.MoreArgs)
	for _, p := range d.Files() {
		for _, file := range b.possibleIdentity(p) {
			if d.Script != nil || file.Shebang != "" {
				b.suspectScript(p, file)
			} else {
				b.suspect(file, plan.AsExecutable)
			}
		}
	}
	if d.Cwd != nil {
		for _, dir := range b.possibleIdentity(*d.Cwd) {
			b.suspect(dir, plan.AsExecutable)
		}
	}
}

func (b binder) suspect(file plan.Binding, role plan.Role) {
	mark, suspect := b.markOf(file), plan.Suspect{Program: b.index, Role: role}
	if !slices.Contains(mark.Suspects, suspect) {
		mark.Suspects = append(mark.Suspects, suspect)
	}
}

func (b binder) suspectScript(p spec.Path, script plan.Binding) {
	b.suspect(script, plan.AsScript)
	b.acceptScript(p, script)
	for _, interpreter := range b.possibleInterpreters(script) {
		for _, file := range b.possibleIdentity(spec.Path{Pattern: interpreter}) {
			switch {
			case file.Shebang != "":
			case slices.Contains(manyInOne, path.Base(file.Real)) && strings.HasSuffix(interpreter, "sh"):
				b.suspect(file, plan.AsShell)
			default:
				b.suspect(file, plan.AsInterpreter)
			}
		}
	}
}

// possibleInterpreters returns paths, which may hold a "*". A script with no #! line is run by a shell.
func (b binder) possibleInterpreters(script plan.Binding) (paths []string) {
	own, options := filetree.SplitShebang(script.Shebang)
	switch {
	case b.definition.Interpreter != nil:
		own = b.definition.Interpreter.Pattern
	case path.Base(own) == "env":
		own = append(wordsAfterEnv(options), "")[0]
	}
	family := []string{path.Base(own)}
	switch {
	case own == "" || slices.Contains(shells, path.Base(own)):
		family = shells
	case strings.HasPrefix(path.Base(own), "python"):
		family = pythons
	}
	if path.IsAbs(own) {
		paths = append(paths, path.Clean(own))
	}
	for _, dir := range []string{"/usr/local/bin/", "/usr/bin/", "/bin/"} {
		for _, name := range family {
			paths = append(paths, dir+name)
		}
	}
	return paths
}
