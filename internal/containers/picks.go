package containers

import (
	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/policy"
)

// Pick is one run of a container that a selector matches.
type Pick struct {
	selector *spec.Selector
	id       string
	cgroup   uint64
	files    policy.View
}

// Picks returns all that a policy's compile depends on in a list of containers.
func Picks(p *policy.Policy, running []policy.Container) (picks []Pick) {
	for _, s := range selectors(p) {
		for _, c := range running {
			if s.Matches(c) {
				picks = append(picks, Pick{s.Selector, c.ID, c.Cgroup, c.Files})
			}
		}
	}
	return picks
}
