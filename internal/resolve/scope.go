package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/internal/watch"
)

const (
	// These are shared evenly among the programs' patterns. Each may also remember as many past matches, or minRecalled.
	maxMatches       = 40000
	maxTenantMatches = 256
	minRecalled      = 256
	// maxLocationBytes is the longest path from a filesystem's root that the kernel side can match.
	maxLocationBytes = 4096 + 126
)

// scope binds one author's paths to locations in one file tree: the host's, or a container's.
type scope struct {
	*author
	*filetree.Walker
	// id is its key in a plan.Memory.
	id        string
	container *filetree.Container
	cache     *cache
	stale     watch.Keys
	// before is nil when the policy's owner has just loaded it, or the container is new.
	before      *plan.Scope
	firstMounts *filetree.MountTable
	memory      *plan.Scope
	// ways holds the results of waysToLinks.
	ways map[string][]string
}

// match is a filetree.Match, or the part of a pattern that lies on some mounts and so on no others.
type match struct {
	filetree.Match
	onMounts []int
	// whole is the pattern of which this is the part on those mounts.
	whole string
}

// ScopeID is a container's key in a plan.Memory. It holds the cgroup, since Docker and Podman start a container
// again under the same id, on new mounts.
func ScopeID(container *filetree.Container) string {
	if container == nil {
		return ""
	}
	return fmt.Sprint(container.ID, " ", container.Cgroup)
}

// openScope takes nil for the host's own files.
func (a *author) openScope(files filetree.View, container *filetree.Container) (*scope, error) {
	id := ScopeID(container)
	if a.name != "" {
		id += " " + a.name + " " + a.policy.Digest
	}
	if a.scopes[id] != nil {
		return a.scopes[id], nil
	}
	s := &scope{author: a, id: id, container: container, cache: a.caches[id], ways: map[string][]string{}}
	if a.previous != nil {
		s.before = a.previous.Scopes[id]
	}
	mounts, err := s.openCache(files)
	if err != nil {
		return nil, err
	}
	s.Walker = filetree.NewWalker(files, mounts)
	s.Observer = s.cache.watch
	// A running container's root is not the policy's owner.
	follows := container == nil || s.before == nil
	s.Follows = func(rootOnly bool) bool { return rootOnly && follows }
	s.startMemory()
	s.repeatNotes()
	a.scopes[id], a.opened = s, append(a.opened, s)
	return s, nil
}

// openCache starts afresh if there is none, if its watch has hung, or if no plan that came of it is in force.
func (s *scope) openCache(files filetree.View) (mounts *filetree.MountTable, err error) {
	if s.cache != nil && s.before != nil {
		mounts, s.stale, err = s.cache.begin(files, s.gone)
		if !errors.Is(err, watch.ErrStuck) {
			return mounts, err
		}
	}
	s.cache = newCache(s.container == nil && !s.isRun())
	mounts, s.stale, err = s.cache.begin(files, nil)
	return mounts, err
}

func (s *scope) startMemory() {
	s.memory = &plan.Scope{
		Covers:     make(map[string][]plan.Binding, len(s.cache.memory.Plain)+len(s.cache.memory.Covers)),
		Identities: make(map[string][]plan.Binding, len(s.cache.memory.Identities)),
	}
	if s.before != nil {
		s.memory.Mounts = s.before.Mounts
	} else {
		for _, m := range s.Mounts.Mounts {
			s.memory.Mounts = append(s.memory.Mounts, plan.Mount{ID: m.ID, Parent: m.Parent, Device: m.Device, Anchor: anchorOf(m)})
		}
	}
	first := make([]filetree.Mount, len(s.memory.Mounts))
	for i, m := range s.memory.Mounts {
		first[i] = filetree.Mount{ID: m.ID, Parent: m.Parent, Device: m.Device, Root: m.Anchor.Root, Point: m.Anchor.Point}
	}
	s.firstMounts = filetree.NewMountTable(first)
	s.plan.Memory.Scopes[s.id] = s.memory
}

func anchorOf(m filetree.Mount) filetree.Anchor { return filetree.Anchor{Root: m.Root, Point: m.Point} }

// remounted reports whether a path now leads to another mount than when the policy was loaded.
func (s *scope) remounted(real string) bool {
	if s.before == nil {
		return false
	}
	now, first := s.Mounts.Top(real), s.firstMounts.Top(real)
	if now < 0 || first < 0 {
		return now != first
	}
	a, b := s.Mounts.Mounts[now], s.firstMounts.Mounts[first]
	return a.Device != b.Device || a.Root != b.Root || a.Point != b.Point
}

// isQuietAbout is true of the paths that Lintel adds, which have no position, of a run's, and of a container's after its start.
func (s *scope) isQuietAbout(p spec.Path) bool {
	return p.Position.Line == 0 || s.isRun() || s.container != nil && s.before != nil
}

// find resolves a path of the policy, and warns of what its owner would not expect.
func (s *scope) find(p spec.Path) []match {
	return cached(s, s.cache.matches, p, func() (found []match) {
		for _, m := range s.Resolve(p.Pattern) {
			found = append(found, match{Match: m})
		}
		if room := s.roomPerPattern; len(found) > room {
			s.warnf(p.Position, "narrow the pattern", "%q has %d matches, and there is room for only %d", p.Pattern, len(found), room)
			// Each directory gets its turn, so that one user's files cannot crowd out another's.
			slices.SortStableFunc(found, func(a, b match) int { return cmp.Compare(a.Turn, b.Turn) })
			found = slices.Clone(found[:room])
		}
		if !s.isQuietAbout(p) {
			s.warnOfMatches(p, found)
		}
		return found
	})
}

func (s *scope) warnOfMatches(p spec.Path, found []match) {
	if s.Unlisted != nil {
		s.warnUnseen(p, s.Unlisted, "%q may have more matches, since %v", p.Pattern, s.Unlisted)
	} else if len(found) == 0 {
		s.warnMissing(p, "%q matches nothing yet", p.Pattern)
	}
	for _, m := range found {
		switch {
		case m.Unfollowed != "":
			s.warnUnfollowed(p, m)
		case m.Failure != nil:
			s.warnUnseen(p, m.Failure, "%q is taken as written: %v", m.Real, m.Failure)
		case !m.Exists && !p.IsWild():
			s.warnMissing(p, "%q does not exist; it is covered from the moment it does", m.Real)
		}
	}
}

func (s *scope) warnUnfollowed(p spec.Path, m match) {
	s.warnf(p.Position, "name its target", "the symlink %q is not followed, because it loops or someone other than root could change it", m.Unfollowed)
}

// bindOn returns where a path lies on one mount.
func (s *scope) bindOn(index int, real string, how plan.BindingKind) plan.Binding {
	mount := s.Mounts.Mounts[index]
	return plan.Binding{Real: real, Kind: how, Location: s.Mounts.Locate(index, real), Anchor: anchorOf(mount), Uncacheable: !mount.IsLocal()}
}

// direct binds a match to the file that it leads to. It also returns the mount that this is on.
func (s *scope) direct(p spec.Path, m match) (plan.Binding, int, bool) {
	reject := s.reject
	// Whoever can add a match must not be able to stop the policy from loading.
	if p.IsWild() {
		reject = s.warnf
	}
	top := s.unmasked(s.Mounts.Top(m.Real), m)
	if top < 0 {
		reject(p.Position, "run Lintel outside a chroot, or set host_root", "%q is on no known mount", filetree.Written(m.Real))
		return plan.Binding{}, 0, false
	}
	binding := s.bindOn(top, m.Real, plan.Direct)
	binding.Whole, binding.Indirect = m.whole, len(m.Links) > 0 || s.remounted(m.Real)
	if why := s.unprotectable(p, top, binding.Location); why != "" {
		reject(p.Position, "", "%q cannot be protected, because %s", filetree.Written(m.Real), why)
		return plan.Binding{}, 0, false
	}
	if len(binding.Location.Path) > maxLocationBytes || filetree.HasLongName(m.Real) {
		reject(p.Position, "", "%.200q is too long, or has a name of more than 255 bytes, once its symlinks and mounts are resolved",
			filetree.Written(m.Real))
		return plan.Binding{}, 0, false
	}
	return binding, top, true
}

// canCover reports whether a rule could hold at a path, without looking at it.
func (s *scope) canCover(name string) bool {
	top := s.Mounts.Top(name)
	return top >= 0 && s.unprotectable(spec.Path{Pattern: name}, top, s.Mounts.Locate(top, name)) == ""
}

// mark returns the plan's mark for a binding's location.
func (s *scope) mark(binding plan.Binding, at *spec.Position) *plan.Mark {
	s.useFilesystem(&binding)
	mark := s.plan.Marks[binding.Location]
	if mark == nil {
		mark = &plan.Mark{Position: at}
		s.plan.Marks[binding.Location] = mark
	}
	if s.tenant == nil && !strings.Contains(binding.Location.Path, filetree.AnyDepth) {
		mark.OfHost, mark.OfShadow = mark.OfHost || !s.isShadow, mark.OfShadow || s.isShadow
	}
	return mark
}

func (s *scope) describe() string {
	if s.container == nil {
		return ""
	}
	return fmt.Sprintf(" in container %.12s", s.container.ID)
}
