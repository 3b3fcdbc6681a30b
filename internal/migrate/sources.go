package migrate

import (
	"slices"

	"github.com/lintel/lintel/internal/spec"
)

// formerLayer names the one layer that all the files of a policy were, until each file became its own.
const formerLayer = "stored"

// Sources keeps the meaning of a policy that a release up to a1acadb has stored.
func Sources(stored []spec.Source) []spec.Source {
	sources := slices.Clone(stored)
	for i := range sources {
		sources[i].Layer = formerLayer
	}
	return sources
}
