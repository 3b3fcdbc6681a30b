package tables

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/plan"
)

var suspectFlags = map[plan.Role]bpf.CSuspect{
	plan.AsInterpreter: bpf.CSuspectSUSPECT_INTERPRETS,
	plan.AsShell:       bpf.CSuspectSUSPECT_INTERPRETS | bpf.CSuspectSUSPECT_AS_SHELL,
}

// suspects returns the list of those that are about running a file, and the set of those whose script it may be.
func (b *builder) suspects(suspects []plan.Suspect) (list, scriptOf uint32) {
	var items []uint64
	var scripts []int
	for _, suspect := range suspects {
		if suspect.Role == plan.AsScript {
			scripts = append(scripts, suspect.Program)
		} else {
			items = append(items, uint64(b.slotOf(suspect.Program))|uint64(suspectFlags[suspect.Role]))
		}
	}
	return b.list(items), b.setOf(scripts)
}

// executableOf lists the programs that a process may be because it runs a file.
func executableOf(mark *plan.Mark) []int {
	programs := slices.Clip(mark.ExeOf)
	for _, suspect := range mark.Suspects {
		if suspect.Role != plan.AsScript {
			programs = append(programs, suspect.Program)
		}
	}
	return programs
}

// addSuspectsOfAnyFile gives a file that cannot be placed the suspects of all. It also lists the scripts' names.
func (b *builder) addSuspectsOfAnyFile() {
	suspects, scriptNames := map[plan.Suspect]bool{}, map[uint64]bool{}
	for at, mark := range b.plan.Marks {
		for _, suspect := range mark.Suspects {
			suspects[suspect] = true
			if suspect.Role == plan.AsScript {
				scriptNames[wordOf(path.Base(at.Path))] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(scriptNames)) {
		b.addNumber(uint32(bpf.CLinkLINK_SCRIPT_NAMES), name, 1)
	}
	node := &b.Nodes[bpf.CFixedNodeNODE_ANY_FILE]
	node.Suspects, node.ConfiningScriptOf = b.suspects(slices.SortedFunc(maps.Keys(suspects), func(x, y plan.Suspect) int {
		return cmp.Or(cmp.Compare(x.Program, y.Program), cmp.Compare(x.Role, y.Role))
	}))
}
