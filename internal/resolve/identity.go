package resolve

import (
	"slices"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/spec"
)

// candidate is a file that a program's path leads to.
type candidate struct {
	plan.Binding
	// isDoubtful is set if it may not be the file that the policy's owner meant.
	isDoubtful bool
}

// identity returns the files that a path names for the purpose of giving a program its grants.
func (s *scope) identity(p spec.Path) []plan.Binding {
	// A file that a mount has come to hide is still the owner's. A symlink's old target is not.
	return slices.DeleteFunc(slices.Clone(s.knownFiles(p)), func(file plan.Binding) bool {
		return file.Remembered && !s.remounted(file.Real)
	})
}

// possibleIdentity is identity and the files that it leaves out, which must not get away from a confinement.
func (s *scope) possibleIdentity(p spec.Path) []plan.Binding {
	files := slices.Clip(s.knownFiles(p))
	for _, file := range s.candidates(p) {
		if file.isDoubtful {
			files = append(files, file.Binding)
		}
	}
	return files
}

// knownFiles returns those that a path leads to beyond doubt, or once did.
func (s *scope) knownFiles(p spec.Path) []plan.Binding {
	files, isKnown := s.memory.Identities[p.Pattern]
	if isKnown {
		return files
	}
	for _, file := range s.candidates(p) {
		if !file.isDoubtful {
			files = append(files, file.Binding)
		}
	}
	if s.before != nil {
		files = s.recall(files, s.before.Identities[p.Pattern])
	}
	s.memory.Identities[p.Pattern] = files
	return files
}

func (s *scope) candidates(p spec.Path) []candidate {
	return cached(s, s.cache.files, p, func() (files []candidate) {
		for _, m := range s.find(p) {
			doubt, fix := s.doubtAbout(p, m)
			if doubt != "" && p.Position.Line > 0 {
				s.warnf(p.Position, fix, "%q earns no grants, because %s", m.Real, doubt)
			}
			binding, _, ok := s.direct(p, m)
			if !ok {
				continue
			}
			if m.Exists && m.Info.Mode.IsRegular() {
				binding.Shebang = filetree.ReadShebang(s.Files, m.Real)
			}
			files = append(files, candidate{binding, doubt != ""})
		}
		return files
	})
}

// doubtAbout says why a match may not be the file that the policy's owner meant, or returns "".
func (s *scope) doubtAbout(p spec.Path, m match) (doubt, fix string) {
	switch {
	case p.IsWild() && !m.RootOnly:
		return "someone other than root could have made it", "name it without a *"
	case s.remounted(m.Real) || slices.ContainsFunc(m.Links, s.remounted):
		return "its mount has changed since the policy was loaded", "reload the policy to accept it"
	}
	return "", ""
}
