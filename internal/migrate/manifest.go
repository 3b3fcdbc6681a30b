// Package migrate reads what earlier releases have stored, and gives it in today's form. It has one step for each
// stored format that has changed since it was released, and no other package knows of those formats.
//
// It is in layer 2, and may import that layer and layer 1.
package migrate

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"maps"
	"slices"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/manifest"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/resolve"
)

// In a1acadb a large policy had two manifests. This one's is so many entries after the slot's own.
const baseEntryOffset = 3

// Manifest decodes the one in a slot. read returns the bytes of an entry of the pinned table, padded to whole pages.
func Manifest(slot uint32, read func(entry uint32) ([]byte, error)) (*manifest.Manifest, error) {
	m := &manifest.Manifest{}
	var released struct{ IsAnnex bool }
	packed, err := read(slot)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(packed)).Decode(m)
	}
	if err != nil || m.Format == manifest.Format {
		return m, err
	}
	if m.Format > manifest.Format {
		return nil, fmt.Errorf("it has format %d, from a later release", m.Format)
	}
	// A manifest of 0cb4bf3 lacks the field, and gob takes that for an error.
	_ = gob.NewDecoder(bytes.NewReader(packed)).Decode(&released)
	if released.IsAnnex {
		base, err := Manifest(slot+baseEntryOffset, read)
		if err != nil {
			return nil, err
		}
		addBase(m, base)
	}
	if m.Memory != nil {
		keepListedMatches(m.Memory)
	}
	for key, rule := range m.Rules {
		rule.Digest = m.Policy
		m.Rules[key] = rule
	}
	return m, nil
}

// addBase completes the manifest of a1acadb's annex, which holds only the containers and the paths that had changed.
func addBase(m, base *manifest.Manifest) {
	m.ProgramIDs, m.ProgramNames, m.Selections, m.Rules = base.ProgramIDs, base.ProgramNames, base.Selections, base.Rules
	changed, host := m.Memory.Scopes[""], base.Memory.Scopes[""]
	host.Mounts = changed.Mounts
	if host.Covers == nil {
		host.Covers = map[string][]plan.Binding{}
	}
	maps.Copy(host.Covers, changed.Covers)
	host.Plain = slices.DeleteFunc(host.Plain, func(plain plan.PlainCover) bool { return changed.Covers[plain.Path] != nil })
	m.Memory.Scopes[""] = host
}

// keepListedMatches files the matches that 0cb4bf3 listed for a rule's "*" under the key of the pattern.
func keepListedMatches(memory *plan.Memory) {
	for _, scope := range memory.Scopes {
		for _, written := range slices.Collect(maps.Keys(scope.Covers)) {
			if _, isKnown := scope.Covers[filetree.Pattern(written)]; !isKnown {
				scope.Covers[filetree.Pattern(written)] = scope.Covers[written]
			}
		}
	}
}

// Memory gives each running container's scope the key that it has today. 0cb4bf3 knew a container by its id alone.
func Memory(m *manifest.Manifest, running []filetree.Container) *plan.Memory {
	if m.Format == manifest.Format || m.Memory == nil {
		return m.Memory
	}
	memory := &plan.Memory{Scopes: maps.Clone(m.Memory.Scopes)}
	for i, container := range running {
		if scope := memory.Scopes[container.ID]; scope != nil {
			memory.Scopes[resolve.ScopeID(&running[i])] = scope
		}
	}
	return memory
}
