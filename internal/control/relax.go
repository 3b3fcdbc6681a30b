package control

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	// longestRelaxation keeps a slip of the finger from leaving a node open for good.
	longestRelaxation = 24 * time.Hour
	// These keep a challenge short enough to paste into a terminal.
	longestReason = 512
	longestRules  = 1024

	// RuleSeparator is in no rule's name.
	RuleSeparator = "\n"
)

// ErrEmptyRule keeps a script's unset variable from widening one rule to all.
var ErrEmptyRule = errors.New("--rule is empty; leave it out to relax all rules")

// Terms are what Relax asks for. A For of 0 ends relaxations.
type Terms struct {
	For time.Duration `json:"for"`
	// Rule is empty for all rules, and otherwise names joined by RuleSeparator. A sensor that knows of only one name
	// refuses that, where it would overlook a field of another name and relax all.
	Rule   string `json:"rule,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Rules returns each name once. For all rules that is one empty name.
func (t Terms) Rules() []string {
	return slices.Compact(slices.Sorted(strings.SplitSeq(t.Rule, RuleSeparator)))
}

// Check says what is wrong with them, in the words of the command's flags.
func (t Terms) Check() error {
	switch {
	case t.For != 0 && (t.For < time.Second || t.For > longestRelaxation):
		return fmt.Errorf(`--for cannot be %s; give from 1s to 24h, or 0 to end it. For longer, set "action: audit" in the policy`, t.For)
	case t.For != 0 && strings.TrimSpace(t.Reason) == "":
		return errors.New("say why with --reason; it goes in the record")
	case len(t.Reason) > longestReason || len(t.Rule) > longestRules:
		return fmt.Errorf("--reason takes %d bytes at most, and all of --rule together %d", longestReason, longestRules)
	case t.Rule != "" && slices.Contains(t.Rules(), ""):
		return ErrEmptyRule
	case !utf8.ValidString(t.Reason) || !utf8.ValidString(t.Rule):
		return errors.New("--reason and --rule must be UTF-8")
	}
	return nil
}

// Relaxation is a time in which refusals are only audited. An empty Rule means all.
type Relaxation struct {
	Until  time.Time `json:"until"`
	Rule   string    `json:"rule,omitempty"`
	Reason string    `json:"reason,omitempty"`
}
