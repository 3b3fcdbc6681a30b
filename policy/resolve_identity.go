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
		if doubt, fix := s.doubtAbout(p, m); doubt != "" {
			s.warnf(p.Position, fix, "%q earns no grants, because %s", m.real, doubt)
		} else if binding, ok := s.bindFile(p, m); ok {
			bindings = append(bindings, binding)
		}
	}
	if s.before != nil {
		bindings = s.recall(bindings, s.before.Identities[p.Pattern])
	}
	s.memory.Identities[p.Pattern] = bindings
	return bindings
}

// possibleIdentity is identity and the files that it leaves out, which must not get away from a confinement.
func (s *scope) possibleIdentity(p Path) []plan.Binding {
	bindings := slices.Clone(s.identity(p))
	for _, m := range s.find(p) {
		if doubt, _ := s.doubtAbout(p, m); doubt == "" {
			continue
		}
		if binding, ok := s.bindFile(p, m); ok {
			bindings = append(bindings, binding)
		}
	}
	return bindings
}

// doubtAbout says why a match may not be the file that the policy's owner meant, or returns "".
func (s *scope) doubtAbout(p Path, m match) (doubt, fix string) {
	switch {
	case isWild(p) && !m.rootOnly:
		return "someone other than root could have made it", "name it without a *"
	case s.remounted(m.real) || slices.ContainsFunc(m.links, s.remounted):
		return "its mount has changed since the policy was loaded", "reload the policy to accept it"
	}
	return "", ""
}

func (s *scope) bindFile(p Path, m match) (plan.Binding, bool) {
	binding, _, ok := s.direct(p, m)
	if ok && m.exists && m.info.Mode.IsRegular() {
		binding.Shebang = readShebang(s.files, m.real)
	}
	return binding, ok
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
