package policy

import (
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/plan"
)

// The kernel reads no more than this of a script's first line.
const shebangBytes = 256

// identity returns the files that a path names for the purpose of recognising a program.
func (s *scope) identity(p Path) []plan.Binding {
	if bindings, ok := s.memory.Identities[p.Pattern]; ok {
		return bindings
	}
	var bindings []plan.Binding
	for _, m := range s.find(p) {
		if isWild(p) && !m.rootOnly {
			s.warnf(p.Position, "name it without a *", "%q earns no grants, because someone other than root could have made it", m.real)
			continue
		}
		if s.remounted(m.real) || slices.ContainsFunc(m.links, s.remounted) {
			s.warnf(p.Position, "reload the policy to accept it", "%q earns no grants, because its mount has changed since the policy was loaded", m.real)
			continue
		}
		if binding, _, ok := s.direct(p, m); ok {
			if m.exists && m.info.Mode.IsRegular() {
				binding.Shebang = readShebang(s.files, m.real)
			}
			bindings = append(bindings, binding)
		}
	}
	if s.before != nil {
		bindings = s.recall(bindings, s.before.Identities[p.Pattern])
	}
	s.memory.Identities[p.Pattern] = bindings
	return bindings
}

// readShebang returns "" for a file that is no script, or that cannot be read.
func readShebang(files View, real string) string {
	start, _ := files.ReadStart(real, shebangBytes)
	line, isScript := strings.CutPrefix(string(start), "#!")
	if !isScript {
		return ""
	}
	line, _, _ = strings.Cut(line, "\n")
	return strings.Trim(line, " \t")
}

// splitShebang splits a line as the kernel does: all that follows the interpreter is one argument.
func splitShebang(line string) (interpreter string, args []string) {
	if end := strings.IndexAny(line, " \t"); end >= 0 {
		return line[:end], []string{strings.TrimLeft(line[end:], " \t")}
	}
	return line, nil
}
