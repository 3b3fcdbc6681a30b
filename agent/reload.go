package agent

import (
	"errors"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/control"
	"github.com/lintel/lintel/internal/policyfile"
	"github.com/lintel/lintel/internal/signing"
	"github.com/lintel/lintel/sensor"
	"github.com/lintel/lintel/telemetry"
)

// purpose is why the policy is read.
type purpose int

const (
	// applyAlways puts it in force, with a record either way.
	applyAlways purpose = iota
	// applyIfChanged does so only if it differs from the one in force.
	applyIfChanged
	// applyIfSigned does so only if it has a signature that is later than the last.
	applyIfSigned
	// onlyCompare only says whether it is the one in force.
	onlyCompare
)

// reload is a request to read the policy, and then what has come of that so far.
type reload struct {
	purpose purpose
	cause   string
	load    *telemetry.Load
	done    answer

	// amend, unless it is nil, makes the next policy of the one in force, and nothing is read.
	amend func(inForce *loadedPolicy) (*loadedPolicy, error)
	// isStrict is that of its change, and changesHost says that it has given the host other layers.
	isStrict, changesHost bool
	// unsigned says why the signature beside the policy will not do.
	unsigned error
	// signed is set if the policy was read beforehand, to have it signed.
	signed bool
	next   *loadedPolicy
	err    error
	// superseded is set if another save began while this one was read.
	superseded bool
	// release ends what Options.OnReload began.
	release func()
}

// reload returns once the policy on disk is in force, or has failed to be. sign is used only under lock.
func (l *loop) reload(cause string, sign signing.Signer) error { return l.reloadFor(nil, cause, sign) }

// reloadFor is reload for a process that its record is to name.
func (l *loop) reloadFor(by *sensor.Process, cause string, sign signing.Signer) error {
	r := &reload{cause: cause, load: telemetry.NewLoad(cause), signed: l.locked()}
	r.load.By = by
	if r.signed {
		// Others go on while a person fetches the signature. What is applied is the text that was signed for.
		inForce := l.published.Load().inForce
		if r.next, r.err = l.parse(r.load, l.readAgain(r.purpose), inForce); r.err == nil {
			r.err = r.load.Step("signature", func() error {
				if _, err := l.approvalOf(r.next, inForce.approval); err == nil {
					r.purpose = applyIfSigned
					return nil
				}
				return signing.Approve(l.lockKey, string(control.Reload), r.next.Digest, sign)
			})
		}
	}
	approved := r.signed && r.err == nil
	err := l.askReload(r)
	if approved {
		// The file may have changed while the signature was fetched.
		_ = l.askReload(l.afterChange())
	}
	if err == nil {
		l.containers.CatchUp()
	}
	l.loadShadow()
	l.reporter.catchUp(l.timing.record)
	return err
}

func unsigned(string) (string, error) { return "", errors.New(`use "lintel reload"`) }

// pollPolicy follows the policy on disk. It waits for each outcome, so the watcher has one user at a time.
func (l *loop) pollPolicy() {
	switch state := l.watcher.Poll(); {
	case state == policyfile.Writing:
		l.send(policyOpen{})
	case state == policyfile.Changed, l.signature != nil && l.signature.Poll() == policyfile.Changed:
		_ = l.askReload(l.afterChange()) // The loop reports it.
	}
}

// afterChange returns what is to be done about a policy that may have changed on disk.
func (p *parts) afterChange() *reload {
	switch {
	case !p.settings.Watch:
		return &reload{purpose: onlyCompare}
	case p.locked():
		return &reload{purpose: applyIfSigned, cause: "file"}
	}
	return &reload{purpose: applyIfChanged, cause: "file"}
}

func (l *loop) askReload(r *reload) error {
	if r.done = newAnswer(); r.load == nil {
		r.load = telemetry.NewLoad(r.cause)
	}
	return l.ask(r, r.done)
}

type policyOpen struct{}

func (policyOpen) handle(l *loop) { l.setStale("it is still open for writing") }

func (r *reload) handle(l *loop) {
	if l.reloads = append(l.reloads, r); len(l.reloads) == 1 {
		l.beginReload()
	}
}

func (l *loop) beginReload() {
	r, inForce := l.reloads[0], l.inForce
	r.release = l.OnReload()
	l.offLoop(func() event {
		if r.amend != nil {
			r.next, r.err = r.amend(inForce)
		} else if !r.signed {
			r.next, r.err = l.parse(r.load, l.readAgain(r.purpose), inForce)
		}
		if l.locked() && r.amend == nil {
			l.weighSignature(r, inForce.approval)
		}
		r.superseded = r.purpose == applyIfChanged && !errors.Is(r.err, errOverdue) && l.watcher.Moved()
		if r.wantsApplying(inForce.Digest) {
			l.resolve(l.background, r.load, r.next.names)
		}
		return policyRead{r}
	})
}

func (r *reload) wantsApplying(inForce string) bool {
	return r.err == nil && !r.superseded && (r.purpose == applyAlways || r.purpose == applyIfChanged && r.next.Digest != inForce)
}

type policyRead struct{ *reload }

func (r policyRead) handle(l *loop) {
	switch {
	case l.stop != nil:
		l.endReload(errStopping)
	case r.amend != nil:
		l.applyAmendment(r.reload)
	case r.wantsApplying(l.inForce.Digest):
		l.queueChange(&change{load: r.load, next: r.next, done: l.reportReload})
	case r.superseded:
		// The watcher will report the other save.
		l.endReload(nil)
	case r.err == nil && r.next.Digest == l.inForce.Digest:
		l.setStale("")
		l.endReload(nil)
	case r.purpose == onlyCompare:
		if r.err == nil {
			r.err = errors.New(`it has changed, and waits for "lintel reload"`)
		}
		if r.unsigned != nil && !errors.Is(r.unsigned, errUnsigned) {
			r.err = r.unsigned
		}
		l.setStale(r.err.Error())
		l.Log.Warn("the policy on disk is not the one in force", "reason", r.err)
		l.endReload(nil)
	default:
		l.reportReload(r.err)
	}
}

func (l *loop) reportReload(err error) {
	r, inForce := l.reloads[0], l.inForce
	defer l.endReload(err)
	if errors.Is(err, errStopping) {
		return
	}
	l.names.Keep(l.tenants.namesWith(inForce))
	l.reportLoad(r.load, err)
	if err == nil {
		l.Log.Info("reloaded", "cause", r.cause, "policy", inForce.Digest, "rules", len(inForce.Rules))
		return
	}
	// A writer may close the file unchanged, so whether that makes the policy stale is for the watcher to say.
	if r.next == nil && !errors.Is(err, policyfile.ErrWriting) || r.next != nil && r.next.Digest != inForce.Digest {
		l.setStale(err.Error())
	}
	l.logFailure("the reload failed, and the old policy stays in force", r.cause, err)
}

// applyAmendment leaves alone whether the policy is stale, which is about the files on disk.
func (l *loop) applyAmendment(r *reload) {
	before := l.inForce
	done := func(err error) {
		defer l.endReload(err)
		if errors.Is(err, errStopping) {
			return
		}
		l.names.Keep(l.tenants.namesWith(l.inForce))
		r.changesHost = l.inForce.Policy != before.Policy
		if err != nil || r.changesHost {
			l.reportLoad(r.load, err)
		}
		if err != nil {
			l.logFailure("a change was refused, and the policy stays as it was", r.cause, err)
		}
		l.reportTenants(before)
	}
	if r.err != nil {
		done(r.err)
		return
	}
	l.queueChange(&change{load: r.load, next: r.next, amends: before, isStrict: r.isStrict, done: done})
}

func (l *loop) logFailure(outcome, cause string, err error) {
	l.Log.Error(outcome, "cause", cause, "policy", l.inForce.Digest)
	for line := range strings.Lines(err.Error()) {
		l.Log.Error(strings.TrimSpace(line))
	}
}

func (l *loop) reportLoad(load *telemetry.Load, err error) {
	digest := l.inForce.Digest
	load.Policy = l.inForce.Policy
	l.reporter.add(func() { l.telemetry.Reloaded(load, digest, err) })
}

func (l *loop) endReload(err error) {
	r := l.reloads[0]
	r.release()
	l.reply(r.done, err)
	if l.reloads = slices.Delete(l.reloads, 0, 1); len(l.reloads) > 0 {
		l.beginReload()
	}
}
