package status

import (
	"fmt"
	"time"
)

// Containers is what "lintel status --json" prints under "containers".
type Containers struct {
	Engines   []Engine   `json:"engines,omitempty"`
	Selectors []Selector `json:"selectors,omitempty"`
	Held      []Held     `json:"held,omitempty"`
	Warnings  []string   `json:"warnings,omitempty"`
}

// Engine is a container engine that the host has.
type Engine struct {
	Name string `json:"name"`
	// Via lists the ways in which it is connected: hold, NRI, hook, CRI and API.
	Via []string `json:"via,omitempty"`
	// Late is set when its containers start before their rules are in force.
	Late    bool `json:"late"`
	Running int  `json:"running"`
	// Problem says why one of the ways does not work.
	Problem string `json:"problem,omitempty"`
}

// Held is a container that waits at its first exec.
type Held struct {
	ID     string    `json:"id"`
	Since  time.Time `json:"since"`
	Reason string    `json:"reason"`
}

// Selector counts the running containers that one rule, or one program, selects.
type Selector struct {
	Rule    string `json:"rule,omitempty"`
	Program string `json:"program,omitempty"`
	Matches int    `json:"matches"`
	// Late is how many of them were already running when a sensor first heard of them.
	Late int `json:"late"`
}

// Owner names the rule or the program.
func (s Selector) Owner() string {
	if s.Rule != "" {
		return fmt.Sprintf("rule %q", s.Rule)
	}
	return fmt.Sprintf("program %q", s.Program)
}
