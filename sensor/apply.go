package sensor

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"
	"sync/atomic"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/tables"
	"github.com/lintel/lintel/policy"
)

// Apply puts a policy in force in one atomic step: no operation is judged by half of the old one and half of the new.
// It reaches running processes, and proves enforcement with a canary. After an error the old policy is still in force.
// compiled must be the latest result of this sensor's Compile, Recompile or Follow.
func (s *Sensor) Apply(compiled *policy.Compiled) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	switch {
	case s.closed || s.detached:
		return errClosed
	case s.compiled == nil || compiled == nil || s.compiled.result.Value() != compiled:
		return errors.New("only the policy that this sensor compiled last can be applied")
	}
	before := s.install.attached()
	err := s.apply(*s.compiled, plan.Of(compiled))
	if err != nil {
		atomic.StoreUint64(&s.install.state.Staged, 0)
		err = errors.Join(err, s.detach(before))
	}
	return explain(err)
}

func (s *Sensor) apply(src source, p *plan.Plan) error {
	in := s.install
	src.needs = needsOf(p, s.needsOfBase(p))
	wanted, detours := src.needs.hooks(in.cacheEntries > 0)
	if err := s.attach(wanted); err != nil {
		return err
	}
	if err := errors.Join(s.ledger.pin(s.pins), in.pin(), s.canary.try(in)); err != nil {
		return err
	}
	filesystems, err := s.registerFilesystems(src, p)
	if err != nil {
		return err
	}
	next, ids, err := s.describe(p, filesystems)
	if err != nil {
		return err
	}
	built, err := s.layOut(p, tables.Numbers{Programs: ids, Filesystems: filesystems, Successors: next.successors(s.manifest)})
	if err != nil {
		// A base still holds the nodes of filesystems that have gone, so the next try may fit on a new one.
		if s.hasBaseOf(p) {
			s.inForce.annexable = nil
		}
		return err
	}
	defer built.close()
	next.Tables, next.Note = built.Digest, s.note
	hasNews := s.markNews(p, next, built.Tables)

	switch {
	case in.active() == 0 || next.Tables != s.manifest.Tables || built.newBase != nil:
		in.setDetours(detours, 0)
		err = s.publish(next, built, hasNews)
	case next.Policy != s.manifest.Policy || !bytes.Equal(next.Note, s.manifest.Note) || src.gone == nil:
		err = s.redescribe(next)
	default:
		s.view(func() { s.manifest = next })
	}
	if err != nil {
		return err
	}
	if s.inForce, src.annexable = &src, p.Annexable; p.Annexable != nil {
		src.outline = built.outlineOfBase
	}
	s.view(func() { s.host = src.host.Files })

	// The policy is in force. What follows only frees things, and the next change tries again.
	in.setDetours(0, ^detours)
	_ = s.detach(wanted)
	_ = s.ledger.keepFilesystems(filesystems)
	_ = s.removeCompiledGrafts(src, p)
	s.forgetRules()
	s.measureMaps()
	return nil
}

// describe returns a plan's manifest and its programs' ids, and makes its rules' counters.
func (s *Sensor) describe(p *plan.Plan, filesystems map[plan.Device]uint32) (next *manifest, ids []uint32, err error) {
	if s.hasBaseOf(p) {
		next, ids = s.manifest.nextAnnex(p, filesystems)
		return next, ids, nil
	}
	serial := &s.install.state.Serial
	next, ids = s.manifest.next(p, filesystems, cmp.Or(atomic.LoadUint32(serial), s.manifest.Serial))
	// Processes keep the ids that they are given, even if this change then fails or the sensor dies.
	atomic.StoreUint32(serial, next.Serial)
	return next, ids, s.ledger.addTallies(next.tallies())
}

// registerFilesystems numbers a plan's filesystems. One may have gone since it was compiled, and its device number
// passed to another. So a new registration that cannot be vouched for is taken back, and the plan left stale.
func (s *Sensor) registerFilesystems(src source, p *plan.Plan) (map[plan.Device]uint32, error) {
	ids, added, err := s.ledger.register(p.Filesystems)
	if err != nil || len(added) == 0 {
		return ids, err
	}
	mounted := p.StillMounted()
	for _, device := range added {
		remembered := src.gone != nil && s.manifest.Filesystems[device] != 0 && !src.gone[device]
		if remembered || !mounted[device] {
			p.MarkStale()
			err = errors.Join(err, s.ledger.unregister(device))
		}
	}
	return ids, err
}

// markNews flags the programs and executables that the policy before did not have.
// It reports whether any running process could be one of the policy's programs without the kernel's knowing.
func (s *Sensor) markNews(p *plan.Plan, next *manifest, built *tables.Tables) bool {
	hasNews := s.predecessor != nil || slices.ContainsFunc(p.Programs, (*plan.Program).NeedsNoExe)
	for key, id := range next.ProgramIDs {
		if s.manifest.ProgramIDs[key] == 0 {
			built.Programs.Edit(tables.Slot(id)).Flags |= uint32(bpf.CProgramFlagPROGRAM_FRESH)
			hasNews = true
		}
	}
	next.Executables = make(map[uint64]bool, len(built.Executables))
	for executable, node := range built.Executables {
		next.Executables[executable] = true
		if !s.manifest.Executables[executable] {
			built.Nodes.Edit(node).Flags |= uint16(bpf.CNodeFlagNODE_FRESH)
			hasNews = true
		}
	}
	return hasNews
}

// publish stages the tables beside those in force, identifies running processes by them, and switches with one store.
func (s *Sensor) publish(next *manifest, built *layout, hasNews bool) error {
	in := s.install
	own, base, err := in.makeTables(built, next)
	defer own.close()
	defer base.close()
	if err != nil {
		return err
	}
	generation := in.nextGeneration()
	// Staging waits for the moves that the policy in force has found harmless, and from here on none is.
	atomic.StoreUint32(&in.state.Changing, 1)
	defer atomic.StoreUint32(&in.state.Changing, 0)
	if err := in.stage(slotOf(generation), own, base); err != nil {
		return err
	}
	shapes := shapesOf(next.Filesystems, built.Tables)
	in.saltCache(slotOf(generation), shapes)
	var unconfinable []*os.Process
	if hasNews && in.survey != nil && in.has(bpf.CProgTaskFreed) {
		atomic.StoreUint64(&in.state.Staged, generation)
		if unconfinable, err = s.adoptProcesses(); err != nil {
			return err
		}
	}
	if s.predecessor != nil {
		atomic.StoreUint64(&in.state.Predecessor, s.predecessor.id)
	}
	// The new rules' names must be known before their first event is.
	s.view(func() {
		s.manifest = next
		atomic.StoreUint64(&in.state.Active, generation)
	})
	in.shapes = shapes
	atomic.StoreUint64(&in.state.Staged, 0)
	atomic.AddUint64(&s.ledger.shared.PolicyChanges, 1)
	// As at an exec, a process that should be confined, and cannot be, must not run. The kernel side has counted each.
	for _, process := range unconfinable {
		_ = process.Kill()
	}

	if in.awaitReaders() == nil {
		_ = in.unstage(1 - slotOf(generation))
	}
	if s.predecessor != nil {
		// If this fails the next start does it, and until then both enforce.
		_ = removeInstall(s.predecessor.dir)
		s.predecessor.close()
		s.predecessor = nil
		s.ledger.endPredecessorsRelaxation()
		atomic.StoreUint64(&in.state.Predecessor, 0)
	}
	return nil
}

// redescribe replaces the manifest of tables that stay as they are, which keeps the cache warm.
func (s *Sensor) redescribe(next *manifest) error {
	pages := mapSet{}
	defer pages.close()
	if err := s.install.addManifest(pages, next); err != nil {
		return err
	}
	base := pages
	if next.IsAnnex {
		base = nil
	}
	if err := s.install.stage(slotOf(s.install.active()), pages, base); err != nil {
		return err
	}
	s.view(func() { s.manifest = next })
	return nil
}

// forgetRules drops the rules that have gone and were never violated.
func (s *Sensor) forgetRules() {
	if !slices.ContainsFunc(slices.Collect(maps.Values(s.manifest.Rules)), func(rule manifestRule) bool { return rule.Actions == 0 }) {
		return
	}
	counted, err := s.ledger.dropTallies(s.manifest.tallies())
	if err != nil {
		return
	}
	pruned := *s.manifest
	pruned.Rules = maps.Clone(pruned.Rules)
	maps.DeleteFunc(pruned.Rules, func(key uint64, rule manifestRule) bool { return rule.Actions == 0 && !counted[key] })
	s.view(func() { s.manifest = &pruned })
}
