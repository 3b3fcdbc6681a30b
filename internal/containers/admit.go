package containers

import (
	"context"
	"errors"
	"fmt"

	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/internal/status"
	"github.com/lintel/lintel/policy"
)

// Unheld is the outcome of a change that is in force, except in these containers. Its keys are their ids.
type Unheld map[string]policy.Problems

func (u Unheld) Error() string { return fmt.Sprintf("rules cannot hold in %d containers", len(u)) }

// admit adds a container that is about to start. If the policy selects it, admit returns once its rules are in force,
// or with the reason why it must not start.
func (t *Tracker) admit(ctx context.Context, a Announcement) error {
	return t.refusal(a.ID, t.putInForce(ctx, a))
}

// refusal logs why a container's rules are not in force, and returns what to tell its engine.
func (t *Tracker) refusal(id string, err error) error {
	switch {
	case err == nil:
		return nil
	case t.options.Audit, t.options.Gate.IsLenient():
		t.options.Log.Warn("without audit, a container would be stopped from starting, because its rules are not in force", "container", id, "error", err)
		return nil
	}
	t.options.Log.Error("a container was stopped from starting, because its rules are not in force", "container", id, "error", err)
	return fmt.Errorf("lintel could not put the container's rules in force: %w", err)
}

func (t *Tracker) putInForce(ctx context.Context, a Announcement) error {
	p := t.policy.Load()
	if a.Unnamed != "" && hasSelectors(p) {
		return errors.New("it cannot tell whether the policy selects it: " + a.Unnamed)
	}
	c, known, changed, err := t.merge(a)
	if err != nil {
		t.name(a.Workload)
	}
	if !p.Selects(known.container()) {
		if changed {
			t.wake()
		}
		if err == nil {
			t.options.Gate.Admit(p.Digest, c.cgroup.id)
		}
		return nil
	}
	if err != nil {
		return err
	}
	return t.awaitRules(ctx, c.key())
}

// awaitRules returns policy.Problems if they cannot hold in the container.
func (t *Tracker) awaitRules(ctx context.Context, key string) error {
	// One that has just ended may still hold a volume that this one needs.
	t.dropEnded()
	err := t.waitUntilPublished(ctx, true)
	if unheld, partly := errors.AsType[Unheld](err); partly {
		if problems := unheld[key]; problems != nil {
			return problems
		}
		return nil
	}
	return err
}

// release returns once the rules of the containers that have ended are gone, so that an engine can remove their files.
func (t *Tracker) release(ctx context.Context) {
	t.dropEnded()
	_ = t.waitUntilPublished(ctx, false) // The engine goes on whatever the outcome.
}

// hasSelectors reports whether containers can change what a policy compiles to.
func hasSelectors(p *policy.Policy) bool { return len(selectors(p)) > 0 }

type selector struct {
	*spec.Selector
	owner status.Selector
}

func selectors(p *policy.Policy) (all []selector) {
	if p == nil {
		return nil
	}
	// A bare path in a rule is a program with that rule's selector.
	ofRules := map[*spec.Selector]bool{nil: true}
	for _, rule := range p.Rules {
		if rule.Container != nil {
			ofRules[rule.Container] = true
			all = append(all, selector{rule.Container, status.Selector{Rule: rule.Name}})
		}
	}
	for _, program := range p.Programs {
		if !ofRules[program.Container] {
			all = append(all, selector{program.Container, status.Selector{Program: program.Name}})
		}
	}
	return all
}
