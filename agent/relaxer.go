package agent

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lintel/lintel/internal/control"
	"github.com/lintel/lintel/internal/lastrun"
	"github.com/lintel/lintel/internal/tables"
	"github.com/lintel/lintel/sensor"
	"github.com/lintel/lintel/telemetry"
)

// relaxer follows relaxations. The kernel alone decides when one ends, so there is nothing here for the loop:
// it only keeps the reasons, and sees that each beginning and each end has a record.
type relaxer struct {
	// turn is held from asking the kernel until the records are queued, so that they are in order.
	turn sync.Mutex
	// open holds those whose end has yet to be recorded, at most one for each rule.
	open    atomic.Pointer[[]lastrun.Relaxation]
	storing sync.Mutex
}

func (r *relaxer) list() []lastrun.Relaxation { return slices.Clone(*r.open.Load()) }

// formerRule is the sensor's name for a rule that has left the policy.
func formerRule(name string) string { return fmt.Sprintf("lintel.unknown.%x", tables.RuleKey(name)) }

func sameRule(known lastrun.Relaxation, holding sensor.Relaxation) bool {
	return holding.Rule == known.Rule || holding.Rule == formerRule(known.Rule)
}

// resumeRelaxations takes over from the last run, which may have died before it stored one, or before it saw one end.
func (l *loop) resumeRelaxations() {
	stored, err := within(l.timing.record, "reading the last relaxations", func() ([]lastrun.Relaxation, error) {
		return lastrun.ReadRelaxations(string(l.settings.StateDir))
	})
	if err != nil {
		l.Log.Warn("the reason for any relaxation in the last run is not known", "error", err)
	}
	bootID, uptime := l.machine.boot()
	inKernel := l.kernel.Relaxations()
	for _, holding := range inKernel {
		i := slices.IndexFunc(stored, func(known lastrun.Relaxation) bool { return sameRule(known, holding) })
		if i < 0 {
			i, stored = len(stored), append(stored, lastrun.Relaxation{Relaxation: control.Relaxation{Rule: holding.Rule}})
		}
		stored[i].Until, stored[i].BootID, stored[i].Deadline = time.Now().Add(holding.Remaining), bootID, uptime+holding.Remaining
	}
	l.relaxer.open.Store(&stored)
	l.telemetry.SetRelaxed(len(inKernel) > 0)
}

// relaxations returns what holds in the kernel now, with the reasons.
func (l *loop) relaxations() (list []control.Relaxation) {
	open := l.relaxer.list()
	for _, holding := range l.kernel.Relaxations() {
		relaxation := control.Relaxation{Until: time.Now().Add(holding.Remaining), Rule: holding.Rule}
		if i := slices.IndexFunc(open, func(known lastrun.Relaxation) bool { return sameRule(known, holding) }); i >= 0 {
			relaxation.Rule, relaxation.Reason = open[i].Rule, open[i].Reason
		}
		list = append(list, relaxation)
	}
	return list
}

// watchRelaxations asks the kernel, since a timer would not count the time for which the machine is suspended.
func (l *loop) watchRelaxations() {
	every(l.background, l.timing.relaxation, func() {
		l.relaxer.turn.Lock()
		defer l.relaxer.turn.Unlock()
		if l.published.Load().health != Stopping {
			l.noticeEnds()
		}
	})
}

// noticeEnds records those that the kernel no longer has. One that is gone before its time went with an unload or a reboot.
func (l *loop) noticeEnds() {
	if len(l.relaxer.list()) == 0 {
		return
	}
	inKernel := l.kernel.Relaxations()
	bootID, uptime := l.machine.boot()
	gone := func(known lastrun.Relaxation) bool {
		return !slices.ContainsFunc(inKernel, func(holding sensor.Relaxation) bool { return sameRule(known, holding) })
	}
	l.recordEnds(telemetry.NewLoad("deadline"), "", func(r lastrun.Relaxation) bool { return gone(r) && r.RanOut(bootID, uptime) })
	l.recordEnds(telemetry.NewLoad("removed"), "", gone)
}

// settleRelaxations lets a relax that is under way make its records before a stop. They all end with enforcement.
func (l *loop) settleRelaxations(enforcing bool) {
	l.relaxer.turn.Lock()
	defer l.relaxer.turn.Unlock()
	if !enforcing {
		bootID, uptime := l.machine.boot()
		l.recordEnds(telemetry.NewLoad("deadline"), "", func(r lastrun.Relaxation) bool { return r.RanOut(bootID, uptime) })
		l.recordEnds(telemetry.NewLoad("removed"), "", func(lastrun.Relaxation) bool { return true })
	}
}

// recordEnds gives each its own reason unless there is another, and returns them.
func (l *loop) recordEnds(load *telemetry.Load, reason string, hasEnded func(lastrun.Relaxation) bool) (ended []control.Relaxation) {
	var open []lastrun.Relaxation
	for _, known := range l.relaxer.list() {
		if !hasEnded(known) {
			open = append(open, known)
			continue
		}
		ended = append(ended, known.Relaxation)
		digest, relaxation := l.digest(), telemetry.Relaxation{Until: known.Until, Rule: known.Rule, Reason: cmp.Or(reason, known.Reason)}
		l.reporter.add(func() { l.telemetry.RelaxationEnded(load, digest, relaxation) })
		l.Log.Info("a relaxation has ended", "rule", known.Rule)
	}
	if len(ended) > 0 {
		// Only once their ends are in the journal may they be forgotten.
		l.reporter.catchUp(l.timing.record)
		l.setRelaxations(open)
	}
	return ended
}

func (l *loop) setRelaxations(open []lastrun.Relaxation) {
	l.relaxer.open.Store(&open)
	l.telemetry.SetRelaxed(len(l.kernel.Relaxations()) > 0)
	err := doWithin(l.timing.record, "storing the relaxations", func() error {
		l.relaxer.storing.Lock()
		defer l.relaxer.storing.Unlock()
		return lastrun.StoreRelaxations(string(l.settings.StateDir), l.relaxer.list())
	})
	if err != nil {
		l.Log.Warn("after a restart, the end of a relaxation may be recorded twice or not at all", "error", err)
	}
}
