package resolve

import (
	"maps"
	"slices"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/internal/watch"
)

// cache holds what one author's paths led to in one file tree. All of it is keyed by filetree.Pattern of the path.
type cache struct {
	watch *watch.Tree
	// memory is that of the last plan, whose covers hold unless their keys are stale.
	memory *plan.Scope
	// matches is for a "*" that is matched here, and sketches for one that the kernel matches.
	matches, sketches map[string][]match
	files             map[string][]candidate
	notes             map[string][]note
}

// note is a problem that resolving a path has found. It is said again for as long as the result is used.
type note struct {
	spec.Problem
	// isRejection is set if the path cannot be held.
	isRejection bool
}

func newCache(seesNewLinks bool) *cache {
	return &cache{
		watch: watch.NewTree(seesNewLinks), memory: &plan.Scope{},
		matches: map[string][]match{}, sketches: map[string][]match{}, files: map[string][]candidate{}, notes: map[string][]note{},
	}
}

// begin drops what is stale, which includes all that was on a filesystem which has gone.
func (c *cache) begin(files filetree.View, gone map[filetree.Device]bool) (*filetree.MountTable, watch.Keys, error) {
	mounts, stale, err := c.watch.Begin(files, func(yield func(string) bool) {
		for device := range gone {
			for key := range c.memory.PathsOn(device) {
				if !yield(filetree.Pattern(key)) {
					return
				}
			}
		}
	})
	dropStale(c.matches, stale)
	dropStale(c.sketches, stale)
	dropStale(c.files, stale)
	dropStale(c.notes, stale)
	return mounts, stale, err
}

func dropStale[T any](results map[string]T, stale watch.Keys) {
	maps.DeleteFunc(results, func(key string, _ T) bool { return stale.Has(key) })
}

// cached returns a path's result. Whatever lookUp sees and says is put down to that path.
func cached[T any](s *scope, results map[string]T, p spec.Path, lookUp func() T) T {
	key := filetree.Pattern(p.Pattern)
	result, isKnown := results[key]
	if !isKnown {
		defer s.cache.watch.For(s.cache.watch.For(key))
		result = lookUp()
		results[key] = result
	}
	return result
}

func (s *scope) warnf(at spec.Position, fix, format string, args ...any) {
	s.note(note{Problem: problemf(at, fix, format, args...)})
}

// reject is an error when the owner loads the policy. Later, or in a container, one path must not hold up the rest.
func (s *scope) reject(at spec.Position, fix, format string, args ...any) {
	s.note(note{problemf(at, fix, format, args...), true})
}

func (s *scope) note(n note) {
	if key := s.cache.watch.Key(); key != "" && !slices.Contains(s.cache.notes[key], n) {
		s.cache.notes[key] = append(s.cache.notes[key], n)
	}
	s.say(n)
}

func (s *scope) say(n note) {
	switch {
	case n.isRejection && s.container != nil:
		s.cannotHold(s.container, n.Problem)
	case n.isRejection && s.before == nil:
		s.errors = s.once(s.errors, n.Problem)
	default:
		s.warn(n.Problem)
	}
}

func (s *scope) repeatNotes() {
	for _, key := range slices.Sorted(maps.Keys(s.cache.notes)) {
		for _, n := range s.cache.notes[key] {
			s.say(n)
		}
	}
}
