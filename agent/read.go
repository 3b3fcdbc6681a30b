package agent

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/lintel/lintel/internal/dns"
	"github.com/lintel/lintel/internal/policyfile"
	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/telemetry"
)

// loadedPolicy is a policy and the text that it was read from.
type loadedPolicy struct {
	// cutOff says, for each OTLP endpoint that the policy keeps the sensor from, why. Compiling sets it.
	cutOff map[string]error
	*policy.Policy
	sources []policy.Source
	// names lists its DNS names, sorted.
	names []string
	// signedBefore is set for the text that an earlier, locked run left in the kernel.
	signedBefore bool
}

// parse spares parsing a known policy's text again, as the watcher would have it after each "lintel reload".
func (p *parts) parse(load *telemetry.Load, read func() ([]policy.Source, error), known *loadedPolicy) (next *loadedPolicy, err error) {
	err = load.Step("parse", func() error {
		sources, err := within(p.timing.step, "reading the policy", read)
		if err != nil {
			return err
		}
		if known != nil && reflect.DeepEqual(sources, known.sources) {
			next = &loadedPolicy{Policy: known.Policy, sources: known.sources, names: known.names}
			return nil
		}
		parsed, err := policy.Parse(sources...)
		if err == nil {
			next = &loadedPolicy{Policy: parsed, sources: sources, names: dns.Of(parsed)}
		}
		return err
	})
	return next, err
}

// readAgain refuses a pipe, on which it could wait for ever.
func (l *loop) readAgain(why purpose) func() ([]policy.Source, error) {
	return func() ([]policy.Source, error) {
		if policyfile.IsStream(string(l.settings.Policy)) {
			return nil, fmt.Errorf("%s is not a file or a directory, so it cannot be read again", l.settings.Policy)
		}
		if why == applyAlways {
			return l.readClosed()
		}
		// The watcher has waited for writers already, and a comparison applies nothing.
		return l.settings.Sources()
	}
}

// readClosed waits a while for whoever has the policy open for writing.
func (l *loop) readClosed() ([]policy.Source, error) {
	path := string(l.settings.Policy)
	if path == "" {
		return l.settings.Sources()
	}
	sources, err := policyfile.ReadClosed(path)
	if errors.Is(err, policyfile.ErrWriting) {
		l.Log.Warn("waiting for a writer to close the policy", "reason", err)
	}
	for overdue := time.After(l.timing.writer); errors.Is(err, policyfile.ErrWriting); {
		select {
		case <-time.After(l.timing.policy):
			sources, err = policyfile.ReadClosed(path)
		case <-overdue:
			return nil, fmt.Errorf("%w after %s", err, l.timing.writer)
		case <-l.background.Done():
			return nil, errStopping
		}
	}
	return sources, err
}

// resolve looks up new names. One that fails is reported later, and does not hold back the policy.
func (p *parts) resolve(ctx context.Context, load *telemetry.Load, names []string) {
	if len(names) > 0 {
		ctx, cancel := context.WithTimeout(ctx, p.timing.resolve)
		defer cancel()
		_ = load.Step("resolve", func() error { p.names.Add(ctx, names); return nil })
	}
}
