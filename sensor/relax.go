package sensor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/migrate"
	"github.com/lintel/lintel/internal/suggest"
)

// everyRule is the key of the relaxation that names no rule.
const everyRule uint64 = 0

// Relaxation is a time in which a rule's refusals are only audited. An empty Rule stands for all but lock_key's.
type Relaxation struct {
	Rule      string
	Remaining time.Duration
}

// Relax turns a rule's refusals into audits for a time, or with no name those of every rule but lock_key's.
// The kernel keeps the time, so it ends with no sensor running. It leaves other relaxations as they are.
// A duration of 0 ends the rule's relaxation, or with no name all of them.
func (s *Sensor) Relax(duration time.Duration, rule string) error {
	s.viewing.Lock()
	defer s.viewing.Unlock()
	// A switch has a key in each layer that sets it.
	keys, isInForce := []uint64{everyRule}, true
	if rule != "" {
		keys, isInForce = s.manifest.KeysOf(rule)
	}
	switch {
	case s.closed:
		return errClosed
	case duration < 0:
		return fmt.Errorf("a policy cannot be relaxed for %v", duration)
	case rule == kind.Lock.Key:
		return fmt.Errorf("the rule %q cannot be relaxed", rule)
	case duration == 0:
		return s.ledger.endRelaxations(func(key uint64) bool { return rule == "" || slices.Contains(keys, key) })
	case !isInForce:
		return fmt.Errorf("the policy in force has no rule %q; %s", rule, suggest.Fix(rule, s.manifest.RuleNames()))
	}
	for _, key := range keys {
		if err := s.ledger.relax(key, uint64(sinceBoot()+duration)); err != nil {
			return err
		}
	}
	return nil
}

// Relaxations lists those that have yet to end, an earlier run's too, by the name of the rule.
func (s *Sensor) Relaxations() (list []Relaxation) {
	s.viewing.RLock()
	defer s.viewing.RUnlock()
	if s.closed {
		return nil
	}
	now := uint64(sinceBoot())
	// Reading a map that this process holds open does not fail.
	_ = readAll(s.ledger.maps[bpf.CMapRelaxations], func(key uint64, until *uint64) {
		relaxation := Relaxation{Remaining: time.Duration(*until - now)}
		if key != everyRule {
			relaxation.Rule = s.manifest.RuleName(key)
		}
		if *until > now {
			list = append(list, relaxation)
		}
	})
	slices.SortFunc(list, func(a, b Relaxation) int { return cmp.Compare(a.Rule, b.Rule) })
	return slices.CompactFunc(list, func(a, b Relaxation) bool { return a.Rule == b.Rule })
}

func (l *ledger) relax(key, until uint64) error {
	if err := l.endRelaxations(func(uint64) bool { return false }); err != nil {
		return err
	}
	err := l.maps[bpf.CMapRelaxations].Put(key, until)
	if errors.Is(err, unix.E2BIG) {
		return fmt.Errorf("%d rules are relaxed already; end some, or relax every rule at once", bpf.CLedgerLimitMAX_RELAXATIONS)
	}
	return err
}

// endRelaxations also frees the room of those that have run out.
func (l *ledger) endRelaxations(ends func(key uint64) bool) error {
	if key, _ := migrate.Relaxation(l.shared); ends(key) {
		migrate.EndRelaxation(l.shared)
	}
	now := uint64(sinceBoot())
	return deleteIf(l.maps[bpf.CMapRelaxations], func(key uint64, until *uint64) bool { return *until <= now || ends(key) })
}

func (l *ledger) takeOverRelaxation() error {
	if key, until := migrate.Relaxation(l.shared); until != 0 {
		return l.relax(key, until)
	}
	return nil
}
