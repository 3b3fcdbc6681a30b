package policy

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/plan"
)

const (
	// maxMatches is shared evenly among the patterns. Each may also remember as many past matches, or minRecalled.
	maxMatches  = 40000
	minRecalled = 256
	// maxLocationBytes is the longest path from a filesystem's root that the kernel side can match.
	maxLocationBytes = 4096 + 126
	// The kernel reads no more than this of a script's first line.
	shebangBytes = 256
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
}

func (c *compiler) newScope(files View, container *Container) (*scope, error) {
	mounts, err := files.Mounts()
	if err != nil {
		return nil, err
	}
	s := &scope{compiler: c, container: container, matches: map[string][]match{}}
	s.walker = walker{
		files: files, mounts: newMountTable(mounts), seen: map[string]sighting{},
		watch: &watch{files: files, mounts: mounts, dirs: map[string]*watchedDir{}},
		// A running container's root is not the policy's owner.
		follows: func(rootOnly bool) bool { return rootOnly && (container == nil || s.before == nil) },
	}
	s.memory = &plan.Scope{Covers: map[string][]plan.Binding{}, Identities: map[string][]plan.Binding{}}
	if c.options.previous != nil {
		s.before = c.options.previous.Scopes[s.id()]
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

func (s *scope) id() string {
	if s.container == nil {
		return ""
	}
	return s.container.ID
}

// reject is an error when the owner loads the policy. Later, or in a container, one path must not hold up the rest.
func (s *scope) reject(at Position, fix, format string, args ...any) {
	if s.before == nil && s.container == nil {
		s.errorf(at, fix, format, args...)
	} else {
		s.warnf(at, fix, format, args...)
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
	if len(found) == 0 {
		s.warnf(p.Position, "", "%q matches nothing yet", p.Pattern)
	}
	for _, m := range found {
		switch {
		case m.unfollowed != "":
			s.warnf(p.Position, "name its target", "the symlink %q is not followed, because it loops or someone other than root could change it", m.unfollowed)
		case m.failure != nil:
			s.warnf(p.Position, "", "%q is taken as written: %v", m.real, m.failure)
		case !m.exists && !isWild(p):
			s.warnf(p.Position, "", "%q does not exist; it is covered from the moment it does", m.real)
		}
	}
	return found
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
		reject(p.Position, "run Lintel outside a chroot, or set host_root", "%q is on no known mount", m.real)
		return plan.Binding{}, 0, false
	}
	binding := s.mounts.bind(top, m.real, plan.Direct)
	binding.Indirect = len(m.links) > 0 || s.remounted(m.real)
	if why := s.mounts.unprotectable(top, binding.Location); why != "" {
		reject(p.Position, "", "%q cannot be protected, because %s", m.real, why)
		return plan.Binding{}, 0, false
	}
	if len(binding.Location.Path) > maxLocationBytes || slices.ContainsFunc(strings.Split(m.real, "/"), func(name string) bool { return len(name) > 255 }) {
		reject(p.Position, "", "%.200q is too long, or has a name of more than 255 bytes, once its symlinks and mounts are resolved", m.real)
		return plan.Binding{}, 0, false
	}
	return binding, top, true
}

// cover returns every location at which the files under a path can be reached, and the symlinks on the way.
func (s *scope) cover(p Path) []plan.Binding {
	if bindings, ok := s.memory.Covers[p.Pattern]; ok {
		return bindings
	}
	var bindings []plan.Binding
	for _, m := range s.find(p) {
		direct, top, ok := s.direct(p, m)
		if !ok {
			continue
		}
		for _, index := range append(s.mounts.along(m.real), s.mounts.beneath(m.real)...) {
			binding := direct
			if index != top {
				binding = s.mounts.bind(index, m.real, plan.Mounted)
			}
			if s.holds(p, index, binding) && !s.spreads(p, index, binding) {
				bindings = s.withMirror(bindings, index, binding)
			}
		}
		for _, link := range m.links {
			if top := s.mounts.top(link); top >= 0 {
				if binding := s.mounts.bind(top, link, plan.Link); s.holds(p, top, binding) {
					bindings = append(bindings, binding)
				}
			}
		}
	}
	if s.before != nil {
		bindings = s.recall(bindings, s.before.Covers[p.Pattern])
	}
	s.memory.Covers[p.Pattern] = bindings
	return bindings
}

// holds reports whether a rule can hold at a binding, and warns of a mount beneath the path on which it cannot.
func (s *scope) holds(p Path, index int, binding plan.Binding) bool {
	why := s.mounts.unprotectable(index, binding.Location)
	if point := binding.Anchor.Point; why != "" && p.Position.Line > 0 && point != binding.Real && isWithin(point, binding.Real) {
		s.warnf(p.Position, "", "%q is not covered, because %s", point, why)
	}
	return why == "" && len(binding.Location.Path) <= maxLocationBytes
}

// spreads reports whether a binding would carry a rule, through a bind mount, to files outside it.
func (s *scope) spreads(p Path, index int, binding plan.Binding) bool {
	if binding.Kind == plan.Direct && !s.remounted(binding.Real) {
		return false
	}
	origin := s.mounts.origin(index, binding.Location, binding.Real)
	if point := binding.Anchor.Point; origin != "" && (binding.Kind == plan.Direct || isWithin(point, binding.Real)) {
		s.warnf(p.Position, "name that path too if it should be covered", "%q is not covered: it is a bind mount of %q", point, origin)
	}
	return origin != ""
}

// withMirror adds a binding and, on an overlay, the place where its files are really written.
func (s *scope) withMirror(bindings []plan.Binding, index int, binding plan.Binding) []plan.Binding {
	bindings = append(bindings, binding)
	add := func(dir, rest string, kind plan.BindingKind) {
		m := s.hostScope.resolve(path.Clean(dir), false)[0]
		if top := s.hostScope.mounts.top(m.real); m.exists && top >= 0 {
			mirror := s.hostScope.mounts.bind(top, path.Join(m.real, rest), kind)
			if mirror.Real = binding.Real; len(mirror.Location.Path) <= maxLocationBytes {
				bindings = append(bindings, mirror)
			}
		}
	}
	if mount := s.mounts.mounts[index]; path.IsAbs(mount.UpperDir) && path.IsAbs(mount.WorkDir) {
		add(mount.UpperDir, binding.Location.Path, plan.Mirror)
		add(mount.WorkDir, "work", plan.Staging)
	}
	return bindings
}

// recall adds what earlier compiles found, so that hiding or moving a mount takes no protection away.
// The result is oldest first. When there are too many, those that no longer exist go, and then the newest.
func (s *scope) recall(fresh, earlier []plan.Binding) (all []plan.Binding) {
	type key struct {
		location plan.Location
		kind     plan.BindingKind
	}
	found := make(map[key]plan.Binding, len(fresh))
	for _, binding := range slices.Backward(fresh) {
		found[key{binding.Location, binding.Kind}] = binding
	}
	take := func(like plan.Binding) bool {
		binding, ok := found[key{like.Location, like.Kind}]
		if ok {
			all = append(all, binding)
			delete(found, key{like.Location, like.Kind})
		}
		return ok
	}
	room := max(s.roomPerPattern, minRecalled)
	crowded := len(earlier) >= room
	for _, binding := range earlier {
		if take(binding) || room == 0 {
			continue
		}
		if _, err := s.lstat(binding.Real); err == nil || !crowded {
			all, room = append(all, binding), room-1
		}
	}
	for _, binding := range fresh {
		take(binding)
	}
	return all
}

// identity returns the files that a path names for the purpose of recognising a program.
func (s *scope) identity(p Path) []plan.Binding {
	if bindings, ok := s.memory.Identities[p.Pattern]; ok {
		return bindings
	}
	var bindings []plan.Binding
	for _, m := range s.find(p) {
		if isWild(p) && !m.rootOnly {
			s.warnf(p.Position, "name it without a *", "%q earns no grants, because someone other than root could have made it", m.real)
			continue
		}
		if s.remounted(m.real) || slices.ContainsFunc(m.links, s.remounted) {
			s.warnf(p.Position, "reload the policy to accept it", "%q earns no grants, because its mount has changed since the policy was loaded", m.real)
			continue
		}
		if binding, _, ok := s.direct(p, m); ok {
			if m.exists && m.info.Mode.IsRegular() {
				binding.Shebang = readShebang(s.files, m.real)
			}
			bindings = append(bindings, binding)
		}
	}
	if s.before != nil {
		bindings = s.recall(bindings, s.before.Identities[p.Pattern])
	}
	s.memory.Identities[p.Pattern] = bindings
	return bindings
}

// readShebang returns "" for a file that is no script, or that cannot be read.
func readShebang(files View, real string) string {
	start, _ := files.ReadStart(real, shebangBytes)
	line, isScript := strings.CutPrefix(string(start), "#!")
	if !isScript {
		return ""
	}
	line, _, _ = strings.Cut(line, "\n")
	return strings.Trim(line, " \t")
}

// splitShebang splits a line as the kernel does: all that follows the interpreter is one argument.
func splitShebang(line string) (interpreter string, args []string) {
	if end := strings.IndexAny(line, " \t"); end >= 0 {
		return line[:end], []string{strings.TrimLeft(line[end:], " \t")}
	}
	return line, nil
}

func (s *scope) describe() string {
	if s.container == nil {
		return ""
	}
	return fmt.Sprintf(" in container %.12s", s.container.ID)
}
