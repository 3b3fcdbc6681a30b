package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/plan"
)

const (
	// maxMatches is shared evenly among the programs' patterns. Each may also remember as many past matches, or minRecalled.
	maxMatches  = 40000
	minRecalled = 256
	// maxLocationBytes is the longest path from a filesystem's root that the kernel side can match.
	maxLocationBytes = 4096 + 126
)

// scope binds the policy's paths to locations in one file tree: the host's, or a container's.
type scope struct {
	*compiler
	walker
	container *Container
	// before is nil when the policy's owner has just loaded it, or the container is new.
	before      *plan.Scope
	firstMounts *mountTable
	memory      *plan.Scope
	matches     map[string][]match
	// ways holds the results of waysToLinks.
	ways map[string][]string
}

func (c *compiler) newScope(files View, container *Container) (*scope, error) {
	version := plan.MountsVersion(files)
	mounts, err := files.Mounts()
	if err != nil {
		return nil, err
	}
	room := 0
	if container == nil {
		room = cap(c.claims)
	}
	s := &scope{compiler: c, container: container, matches: map[string][]match{}, ways: map[string][]string{}}
	s.walker = walker{
		files: files, mounts: newMountTable(mounts), seen: make(map[string]sighting, room),
		listings: map[string]listing{}, watch: newWatch(files, mounts, version),
		// A running container's root is not the policy's owner.
		follows: func(rootOnly bool) bool { return rootOnly && (container == nil || s.before == nil) },
	}
	s.watch.paths = make([]watchedPath, 0, room)
	s.memory = &plan.Scope{Covers: make(map[string][]plan.Binding, room), Identities: map[string][]plan.Binding{}}
	if c.previous != nil {
		s.before = c.previous.Scopes[s.id()]
		if s.before == nil && container != nil {
			s.before = c.previous.Scopes[container.ID] // The first release knew it by that alone.
		}
	}
	if s.before != nil {
		s.memory.Mounts = s.before.Mounts
	} else {
		for _, m := range mounts {
			s.memory.Mounts = append(s.memory.Mounts, plan.Mount{
				ID: m.ID, Parent: m.Parent, Device: plan.Device(m.Device), Anchor: plan.Anchor{Root: m.Root, Point: m.Point},
			})
		}
	}
	first := make([]Mount, len(s.memory.Mounts))
	for i, m := range s.memory.Mounts {
		first[i] = Mount{ID: m.ID, Parent: m.Parent, Device: Device(m.Device), Root: m.Anchor.Root, Point: m.Anchor.Point}
	}
	s.firstMounts = newMountTable(first)
	c.plan.Memory.Scopes[s.id()] = s.memory
	return s, nil
}

// id holds the cgroup, since Docker and Podman start a container again under the same id, on new mounts.
func (s *scope) id() string {
	if s.container == nil {
		return ""
	}
	return fmt.Sprint(s.container.ID, " ", s.container.Cgroup)
}

// reject is an error when the owner loads the policy. Later, or in a container, one path must not hold up the rest.
func (s *scope) reject(at Position, fix, format string, args ...any) {
	switch {
	case s.container != nil:
		s.cannotHold(s.container, at, fix, format, args...)
	case s.before == nil:
		s.errorf(at, fix, format, args...)
	default:
		s.warnf(at, fix, format, args...)
	}
}

// Unheld lists, by container id, the warnings that would be errors on the host: a rule or a program selects
// the container, and cannot hold there. Such a container should not be let start.
func (c *Compiled) Unheld() map[string]Problems { return c.unheld }

func (c *compiler) cannotHold(container *Container, at Position, fix, format string, args ...any) {
	c.warnf(at, fix, format, args...)
	if c.unheld == nil {
		c.unheld = map[string]Problems{}
	}
	problem := Problem{Position: at, Message: fmt.Sprintf(format, args...), Fix: fix}
	if !slices.Contains(c.unheld[container.ID], problem) {
		c.unheld[container.ID] = append(c.unheld[container.ID], problem)
	}
}

// remounted reports whether a path now leads to another mount than when the policy was loaded.
func (s *scope) remounted(real string) bool {
	if s.before == nil {
		return false
	}
	now, first := s.mounts.top(real), s.firstMounts.top(real)
	if now < 0 || first < 0 {
		return now != first
	}
	a, b := s.mounts.mounts[now], s.firstMounts.mounts[first]
	return a.Device != b.Device || a.Root != b.Root || a.Point != b.Point
}

// find resolves a path of the policy, and warns of what its owner would not expect.
func (s *scope) find(p Path) []match {
	defer s.watch.backTo(s.watch.askFor(p))
	if found, ok := s.matches[p.Pattern]; ok {
		return found
	}
	found := s.resolve(p.Pattern, true)
	if room := s.roomPerPattern; len(found) > room {
		s.warnf(p.Position, "narrow the pattern", "%q has %d matches, and there is room for only %d", p.Pattern, len(found), room)
		// Each directory gets its turn, so that one user's files cannot crowd out another's.
		slices.SortStableFunc(found, func(a, b match) int { return cmp.Compare(a.turn, b.turn) })
		found = slices.Clone(found[:room])
	}
	s.matches[p.Pattern] = found
	// Paths that the sensor adds have no position.
	if p.Position.Line == 0 || s.container != nil && s.before != nil {
		return found
	}
	if s.unlisted != nil {
		s.warnUnseen(p, s.unlisted, "%q may have more matches, since %v", p.Pattern, s.unlisted)
	} else if len(found) == 0 {
		s.warnMissing(p, "%q matches nothing yet", p.Pattern)
	}
	for _, m := range found {
		switch {
		case m.unfollowed != "":
			s.warnUnfollowed(p, m)
		case m.failure != nil:
			s.warnUnseen(p, m.failure, "%q is taken as written: %v", m.real, m.failure)
		case !m.exists && !isWild(p):
			s.warnMissing(p, "%q does not exist; it is covered from the moment it does", m.real)
		}
	}
	return found
}

func (s *scope) warnUnfollowed(p Path, m match) {
	s.warnf(p.Position, "name its target", "the symlink %q is not followed, because it loops or someone other than root could change it", m.unfollowed)
}

func isWild(p Path) bool { return strings.Contains(p.Pattern, "*") }

// direct binds a match to the file that it leads to.
func (s *scope) direct(p Path, m match) (plan.Binding, int, bool) {
	reject := s.reject
	// Whoever can add a match must not be able to stop the policy from loading.
	if isWild(p) {
		reject = s.warnf
	}
	top := s.mounts.top(m.real)
	if top < 0 {
		reject(p.Position, "run Lintel outside a chroot, or set host_root", "%q is on no known mount", plan.Written(m.real))
		return plan.Binding{}, 0, false
	}
	binding := s.mounts.bind(top, m.real, plan.Direct)
	binding.Indirect = len(m.links) > 0 || s.remounted(m.real)
	if why := s.mounts.unprotectable(top, binding.Location); why != "" {
		reject(p.Position, "", "%q cannot be protected, because %s", plan.Written(m.real), why)
		return plan.Binding{}, 0, false
	}
	if len(binding.Location.Path) > maxLocationBytes || hasLongName(m.real) {
		reject(p.Position, "", "%.200q is too long, or has a name of more than 255 bytes, once its symlinks and mounts are resolved", plan.Written(m.real))
		return plan.Binding{}, 0, false
	}
	return binding, top, true
}

func (s *scope) describe() string {
	if s.container == nil {
		return ""
	}
	return fmt.Sprintf(" in container %.12s", s.container.ID)
}
