package display

import (
	"fmt"
	"strings"
	"time"

	"github.com/lintel/lintel/internal/control"
	"github.com/lintel/lintel/internal/escape"
)

// RelaxedRules names what a relaxation, or the terms for several, are about.
func RelaxedRules(rule string) string {
	switch {
	case rule == "":
		return "all rules"
	case strings.Contains(rule, control.RuleSeparator):
		return "rules " + escape.String(strings.ReplaceAll(rule, control.RuleSeparator, ", "))
	}
	return "rule " + escape.String(rule)
}

// RelaxOutcome says what "lintel relax" has done, and what else holds.
func RelaxOutcome(terms control.Terms, reply control.Reply) string {
	var text strings.Builder
	for _, changed := range reply.Changed {
		if terms.For == 0 {
			fmt.Fprintf(&text, "The relaxation of %s has ended.\n", RelaxedRules(changed.Rule))
		} else {
			fmt.Fprintf(&text, "Relaxed %s.\n", relaxedUntil(changed))
		}
	}
	for _, other := range reply.Unchanged {
		fmt.Fprintf(&text, "An earlier relaxation still holds for %s.\n", relaxedUntil(other))
	}
	if terms.For != 0 || len(reply.Unchanged) > 0 {
		text.WriteString(`"lintel relax --for 0" ends all of them, or with --rule that rule's own.` + "\n")
	} else if len(reply.Changed) == 0 {
		text.WriteString("Nothing was relaxed.\n")
	}
	return text.String()
}

func relaxedUntil(r control.Relaxation) string {
	return RelaxedRules(r.Rule) + " until " + r.Until.Local().Format(time.DateTime)
}

func (p *page) relaxedRows(relaxations []control.Relaxation) (rows []string) {
	for _, relaxed := range relaxations {
		rows = append(rows, fmt.Sprintf("%s for %s more, until %s", p.paint(yellow, "only auditing "+RelaxedRules(relaxed.Rule)),
			max(time.Until(relaxed.Until), 0).Round(time.Second), relaxed.Until.Local().Format(time.DateTime)))
		if relaxed.Reason != "" {
			rows = append(rows, "reason: "+escape.String(relaxed.Reason))
		}
	}
	return rows
}
