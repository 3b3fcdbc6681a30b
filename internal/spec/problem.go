package spec

import "strings"

// Problem is an error or a warning about one place in a policy.
type Problem struct {
	Position Position
	Message  string
	// Fix is the likely remedy, or empty.
	Fix string
}

func (p Problem) String() string {
	text := p.Message
	if p.Position.Line > 0 {
		text = p.Position.String() + ": " + text
	} else if p.Position.File != "" {
		text = p.Position.File + ": " + text
	}
	if p.Fix != "" {
		text += "; " + p.Fix
	}
	return text
}

// Problems is the error that parsing and compiling return: everything that is wrong, at once.
type Problems []Problem

func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = problem.String()
	}
	return strings.Join(lines, "\n")
}
