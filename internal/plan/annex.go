package plan

import (
	"iter"
	"maps"
	"slices"
)

// Annexable is what the compiler has kept of a base, to compile annexes to it.
type Annexable interface{ Base() *Plan }

// MarkAt returns the mark at a location, whether it is the plan's own or its base's, or nil.
func (p *Plan) MarkAt(at Location) *Mark {
	if mark := p.Marks[at]; mark != nil || p.Base == nil || p.Gone[at.Device] {
		return mark
	}
	return p.Base.Marks[at]
}

// AllMarks yields the plan's own marks and its base's.
func (p *Plan) AllMarks() iter.Seq2[Location, *Mark] {
	return func(yield func(Location, *Mark) bool) {
		for at, mark := range p.Marks {
			if !yield(at, mark) {
				return
			}
		}
		if p.Base == nil {
			return
		}
		for at, mark := range p.Base.Marks {
			if !p.Gone[at.Device] && !yield(at, mark) {
				return
			}
		}
	}
}

// Includes reports whether another mark at the same location would add nothing to this one.
func (m *Mark) Includes(other *Mark) bool {
	for _, lists := range [][2][]int{
		{m.ExeOf, other.ExeOf}, {m.ScriptOf, other.ScriptOf}, {m.CwdOf, other.CwdOf}, {m.HeirOf, other.HeirOf},
		{m.RunnableBy, other.RunnableBy}, {m.ReadableBy, other.ReadableBy}, {m.WritableBy, other.WritableBy},
	} {
		if slices.ContainsFunc(lists[1], func(program int) bool { return !slices.Contains(lists[0], program) }) {
			return false
		}
	}
	if slices.ContainsFunc(other.Suspects, func(suspect Suspect) bool { return !slices.Contains(m.Suspects, suspect) }) {
		return false
	}
	return (other.Rule == nil || other.Rule == m.Rule && other.Mirror == m.Mirror) && (!other.OfEngine || m.OfEngine) &&
		(other.Warden == nil || other.Warden == m.Warden && other.WardenMirror == m.WardenMirror) &&
		(!other.Staging || m.Staging) && (!other.Launcher || m.Launcher)
}

// Clone returns fences that can be added to without changing these.
func (f Fences) Clone() Fences { return Fences{slices.Clip(f.ReadableBy), slices.Clip(f.WritableBy)} }

// Clone returns a program that can be bound to more files without changing this one.
func (p *Program) Clone() *Program {
	clone := *p
	clone.Args, clone.Names, clone.SearchPaths, clone.Scripts = slices.Clip(p.Args), maps.Clone(p.Names), slices.Clip(p.SearchPaths), slices.Clip(p.Scripts)
	return &clone
}
