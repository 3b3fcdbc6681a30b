package display

import (
	"fmt"
	"strings"

	"github.com/lintel/lintel/internal/cli/explain"
	"github.com/lintel/lintel/policy"
)

var consequences = map[policy.Action]string{
	policy.Deny:    "refused and reported",
	policy.Audit:   "reported, but not refused",
	policy.Kill:    "refused and reported, and the process is killed",
	policy.Isolate: "refused and reported, and the process is cut off the network",
	policy.Quiet:   "refused and counted, with no record",
}

// Answer prints "lintel explain".
func (o Output) Answer(answer explain.Answer) error {
	p := &page{Output: o}
	if answer.Verdict != "" {
		verdictStyle := green
		if answer.Verdict == explain.Deny {
			verdictStyle = red
		}
		fmt.Fprintf(&p.text, "%s: %s\n", o.paint(verdictStyle, answer.Verdict), line(answer.Reason))
	}
	if answer.Rule != "" {
		p.section("  rule", line(strings.TrimSuffix(answer.Rule+" at "+answer.Position, " at ")))
	}
	if answer.Verdict == explain.Deny {
		consequence := consequences[answer.Action]
		if answer.Quiet && answer.Action == policy.Audit {
			consequence = "counted with no record, and not refused"
		}
		p.section("  action", fmt.Sprintf("%s: %s", answer.Action, consequence))
	}
	p.section("  process", line(answer.Process))
	if len(answer.Holds) == 0 {
		answer.Holds = []string{"no program's grants"}
	}
	p.section("  holds", line(strings.Join(answer.Holds, ", ")))
	for _, list := range []struct {
		label string
		rows  []string
	}{{"  bound by", answer.Bound}, {"  withheld", answer.Withheld}, {"  note", answer.Notes}} {
		for _, row := range list.rows {
			p.section(list.label, line(row))
		}
	}
	return o.write(p.text.String())
}
