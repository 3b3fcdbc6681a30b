package agent

import (
	"errors"
	"slices"
	"time"

	"github.com/lintel/lintel/internal/control"
	"github.com/lintel/lintel/internal/lastrun"
	"github.com/lintel/lintel/internal/signing"
	"github.com/lintel/lintel/telemetry"
)

// relaxOnCommand runs on the client's goroutine.
func (l *loop) relaxOnCommand(conn *control.Conn) (reply control.Reply, err error) {
	terms, load := conn.Terms, telemetry.NewLoad("command")
	if err := terms.Check(); err != nil {
		return reply, err
	}
	defer l.reporter.catchUp(l.timing.record)
	load.By = conn.Asker()
	if l.locked() {
		err = load.Step("signature", func() error { return signing.ApproveRelax(l.lockKey, signing.Terms(terms), l.digest(), conn.Sign) })
	}
	if err == nil {
		reply.Changed, err = l.relax(load, terms)
	}
	if err != nil {
		for _, rule := range terms.Rules() {
			l.reportRelaxed(load, terms.For, control.Relaxation{Rule: rule, Reason: terms.Reason}, err)
		}
		l.Log.Warn("refused a command", "command", control.Relax, "error", err)
		return control.Reply{}, err
	}
	reply.Unchanged = slices.DeleteFunc(l.relaxations(), func(holding control.Relaxation) bool {
		return slices.ContainsFunc(reply.Changed, func(changed control.Relaxation) bool { return changed.Rule == holding.Rule })
	})
	return reply, nil
}

// relax returns the relaxations that have begun or ended.
func (l *loop) relax(load *telemetry.Load, terms control.Terms) ([]control.Relaxation, error) {
	l.relaxer.turn.Lock()
	defer l.relaxer.turn.Unlock()
	if l.published.Load().health == Stopping {
		return nil, errStopping
	}
	l.noticeEnds()
	if terms.For == 0 {
		return l.endOnCommand(load, terms)
	}
	return l.beginOnCommand(load, terms)
}

func (l *loop) endOnCommand(load *telemetry.Load, terms control.Terms) ([]control.Relaxation, error) {
	err := load.Step("apply", func() (err error) {
		for _, rule := range terms.Rules() {
			err = errors.Join(err, l.kernel.Relax(0, rule))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	named := func(r lastrun.Relaxation) bool { return terms.Rule == "" || slices.Contains(terms.Rules(), r.Rule) }
	return l.recordEnds(load, terms.Reason, named), nil
}

// beginOnCommand leaves a rule alone that is relaxed for longer already, since someone counts on that time.
func (l *loop) beginOnCommand(load *telemetry.Load, terms control.Terms) (begun []control.Relaxation, err error) {
	bootID, uptime := l.machine.boot()
	before := map[string]time.Duration{}
	for _, holding := range l.kernel.Relaxations() {
		before[holding.Rule] = holding.Remaining
	}
	rules := slices.DeleteFunc(terms.Rules(), func(rule string) bool { return before[rule] > terms.For })
	if err := load.Step("apply", func() error { return l.relaxAllOrNone(rules, terms.For, before) }); err != nil {
		return nil, err
	}
	l.recordEnds(telemetry.NewLoad("replaced"), "", func(r lastrun.Relaxation) bool { return slices.Contains(rules, r.Rule) })
	open := l.relaxer.list()
	for _, rule := range rules {
		relaxation := control.Relaxation{Until: time.Now().Add(terms.For), Rule: rule, Reason: terms.Reason}
		l.reportRelaxed(load, terms.For, relaxation, nil)
		l.Log.Warn("relaxed: refusals are only audited", "for", terms.For, "rule", rule, "reason", terms.Reason)
		begun = append(begun, relaxation)
		open = append(open, lastrun.Relaxation{Relaxation: relaxation, BootID: bootID, Deadline: uptime + terms.For})
	}
	l.setRelaxations(open)
	return begun, nil
}

// relaxAllOrNone puts back the time that each rule had before, if the kernel refuses one.
func (l *loop) relaxAllOrNone(rules []string, duration time.Duration, before map[string]time.Duration) error {
	for i, rule := range rules {
		if err := l.kernel.Relax(duration, rule); err != nil {
			for _, relaxed := range rules[:i] {
				err = errors.Join(err, l.kernel.Relax(before[relaxed], relaxed))
			}
			return err
		}
	}
	return nil
}

func (l *loop) reportRelaxed(load *telemetry.Load, duration time.Duration, relaxation control.Relaxation, err error) {
	digest := l.digest()
	l.reporter.add(func() { l.telemetry.Relaxed(load, digest, duration, telemetry.Relaxation(relaxation), err) })
}

func (l *loop) digest() string { return l.published.Load().policy.Digest }
