package check

import (
	"debug/elf"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/policy"
)

func (s subject) unusableFences() (warnings []policy.Problem) {
	for _, program := range s.policy.Programs {
		reads, isFenced := program.Confinements[kind.OnlyReads]
		if !isFenced || program.Container != nil || slices.ContainsFunc(program.Exes, s.isStatic) {
			continue
		}
		reachesLibraries := func(p spec.Path) bool {
			return slices.Contains([]string{"/", "/usr"}, p.Pattern) || strings.HasPrefix(p.Pattern, "/lib") || strings.HasPrefix(p.Pattern, "/usr/lib")
		}
		if !slices.ContainsFunc(slices.Concat(reads.Paths, program.Confinements[kind.OnlyWrites].Paths), reachesLibraries) {
			warnings = append(warnings, policy.Problem{
				Position: program.Position, Fix: `add "/usr" and "/etc/ld.so.cache", or start from "lintel learn"`,
				Message: fmt.Sprintf("%q may not read the system's libraries, so only a static program can start in its fence", program.Name),
			})
		}
	}
	return warnings
}

func (s subject) isStatic(exe spec.Path) bool {
	file, err := elf.Open(filepath.Join(s.root, exe.Pattern))
	if err != nil {
		return false
	}
	defer file.Close()
	return !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}

// Through these, root can have a command run that is in no fence.
var waysOut = []string{"/", "/proc", "/sys", "/dev", "/etc", "/usr", "/run", "/var"}

func (s subject) openFences() (warnings []policy.Problem) {
	for _, program := range s.policy.Programs {
		for _, p := range program.Confinements[kind.OnlyWrites].Paths {
			if program.Container == nil && slices.Contains(waysOut, p.Pattern) {
				warnings = append(warnings, policy.Problem{
					Position: p.Position, Fix: "name only what it writes",
					Message: fmt.Sprintf("%q may write all of %q, so if it runs as root it can get out of its fence", program.Name, p.Pattern),
				})
			}
		}
	}
	return warnings
}

func (s subject) copyableRefusals() (warnings []policy.Problem) {
	for _, rule := range s.policy.Rules {
		for _, program := range rule.Refuse {
			if program.Files() != nil {
				warnings = append(warnings, policy.Problem{
					Position: rule.Position, Fix: `name it by "unit", "user" or "container" alone`,
					Message: fmt.Sprintf("rule %q refuses %q by its path, which does not stop a copy of it", rule.Name, program.Name),
				})
			}
		}
	}
	return warnings
}
