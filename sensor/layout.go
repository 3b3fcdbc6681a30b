package sensor

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/tables"
)

// layout is a plan's tables, on their way to the kernel.
type layout struct {
	*tables.Tables
	plan          *plan.Plan
	outlineOfBase tables.Outline
	// An annex has one of these: a base that the kernel has yet to get, or the maps of the one in force.
	newBase  *tables.Tables
	oldBase  mapSet
	mappings []mapping
}

// hasBaseOf reports whether a plan is an annex to the base that is in force.
func (s *Sensor) hasBaseOf(p *plan.Plan) bool {
	return p.Base != nil && s.inForce.annexable == p.Annexable
}

func (s *Sensor) needsOfBase(p *plan.Plan) needs {
	switch {
	case p.Base == nil:
		return needs{}
	case s.hasBaseOf(p):
		return s.inForce.needs
	}
	return needsOf(p.Base, needs{})
}

func (s *Sensor) layOut(p *plan.Plan, numbers tables.Numbers) (_ *layout, err error) {
	l := &layout{plan: p}
	var arrays tables.Arrays
	switch {
	case p.Base == nil:
		if l.Tables, err = tables.Build(p, numbers); err == nil {
			l.outlineOfBase = l.Outline
		}
		return l, err
	case s.hasBaseOf(p):
		l.outlineOfBase = s.inForce.outline
		arrays, err = l.openBase(s.install)
	default:
		if l.newBase, err = tables.Build(p.Base, numbers); err == nil {
			l.outlineOfBase, arrays = l.newBase.Outline, l.newBase.Arrays
		}
	}
	if err == nil {
		l.Tables, err = tables.Annex(p, numbers, l.outlineOfBase, arrays)
	}
	if err != nil {
		l.close()
	}
	return l, err
}

// openBase reads the base's arrays where they are, so that the sensor need keep no copy.
func (l *layout) openBase(in *install) (tables.Arrays, error) {
	l.oldBase = mapSet{}
	for name := range in.tables {
		var table *ebpf.Map
		if err := in.maps[name].Lookup(baseEntry(slotOf(in.active())), &table); err != nil {
			return tables.Arrays{}, fmt.Errorf("open the %s table: %w", name, err)
		}
		l.oldBase[name] = table
	}
	pieces, piecesErr := mapBase[bpf.CBucket](l, bpf.CMapPieces)
	nodes, nodesErr := mapBase[bpf.CNode](l, bpf.CMapNodes)
	programs, programsErr := mapBase[bpf.CProgram](l, bpf.CMapPrograms)
	words, wordsErr := mapBase[uint64](l, bpf.CMapWords)
	// The kernel side heeds these flags only in a staged policy, and a copy must not pass for news.
	for i := range nodes {
		nodes[i].Flags &^= uint16(bpf.CNodeFlagNODE_FRESH)
	}
	for i := range programs {
		programs[i].Flags &^= uint32(bpf.CProgramFlagPROGRAM_FRESH)
	}
	return tables.Arrays{Pieces: tables.ArrayOf(pieces), Nodes: tables.ArrayOf(nodes), Programs: tables.ArrayOf(programs), Words: tables.ArrayOf(words)},
		errors.Join(piecesErr, nodesErr, programsErr, wordsErr)
}

func mapBase[T any](l *layout, name string) ([]T, error) {
	values, memory, err := mapValues[T](l.oldBase[name])
	l.mappings = append(l.mappings, memory)
	return values, err
}

func (l *layout) close() {
	for _, memory := range l.mappings {
		memory.close()
	}
	l.oldBase.close()
}

// makeTables returns the maps for a slot and for its base. The caller closes them, even after an error.
func (in *install) makeTables(l *layout, next *manifest) (own, base mapSet, err error) {
	own = mapSet{}
	err = errors.Join(in.addTables(own, l.Tables), in.addManifest(own, next))
	switch {
	case l.oldBase != nil:
		return own, l.oldBase, err
	case l.newBase != nil:
		base, ofBase := mapSet{}, *next
		ofBase.Memory, ofBase.IsAnnex = l.plan.Base.Memory, false
		return own, base, errors.Join(err, in.addTables(base, l.newBase), in.addManifest(base, &ofBase))
	}
	return own, own, err
}
