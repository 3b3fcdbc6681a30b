package policy

import (
	"io/fs"
	"path"
	"slices"

	"github.com/lintel/lintel/internal/plan"
)

// From version 255, systemd starts this in a unit to set each of its processes up.
var launchers = []string{"/usr/lib/systemd/systemd-executor", "/lib/systemd/systemd-executor"}

func (c *compiler) markLaunchers() {
	mayBindLauncher := func(p *plan.Program) bool { return p.Binds && p.NeedsNoExe() }
	if !slices.ContainsFunc(c.plan.Programs, mayBindLauncher) {
		return
	}
	for _, launcher := range launchers {
		if !c.hostScope.find(Path{Pattern: launcher})[0].exists {
			continue
		}
		for _, file := range c.hostScope.identity(Path{Pattern: launcher}) {
			c.mark(file).Launcher = true
		}
	}
}

func (b binder) bindFences() {
	reads, writes := b.withPrivatePlaces(b.definition.OnlyReads), b.withPrivatePlaces(b.definition.OnlyWrites)
	b.forEachRulePath(reads, func(p Path) { b.bindFence(p, false, writes) })
	b.forEachRulePath(writes, func(p Path) { b.bindFence(p, true, writes) })
}

func (b binder) bindFence(p Path, writable bool, writes []Path) {
	enter := func(fences *plan.Fences) {
		if b.enter(&fences.ReadableBy); writable {
			b.enter(&fences.WritableBy)
		}
	}
	for point, fences := range map[string]*plan.Fences{"/proc": &b.plan.Proc, "/sys": &b.plan.Sys} {
		if p.Pattern == point || p.Pattern == "/" {
			enter(fences)
		} else if isWithin(p.Pattern, point) && b.isOnKernelCopy(p) {
			b.reject(p.Position, "name "+point+" whole", "%q cannot be in a fence, because a file there has the same name in every copy of %s", p.Pattern, point)
			return
		}
	}
	if !b.isSteady(p, writes) {
		b.hasDroppedPath = b.hasDroppedPath || b.container == nil
		return
	}
	for _, binding := range b.coverForFence(p) {
		if binding.Kind == plan.Direct || binding.Kind == plan.Mounted {
			enter(&b.mark(binding).Fences)
		}
	}
	// A service or a container may have a /dev of its own, with other files for the same devices.
	for _, device := range b.devicesAt(p) {
		if b.plan.FencedDevices[device] == nil {
			b.plan.FencedDevices[device] = &plan.Fences{}
		}
		enter(b.plan.FencedDevices[device])
	}
}

func (s *scope) isOnKernelCopy(p Path) bool {
	top := s.mounts.top(p.Pattern)
	return top >= 0 && isKernelCopy(s.mounts.mounts[top].Type)
}

func isKernelCopy(filesystem string) bool { return filesystem == "proc" || filesystem == "sysfs" }

// coverForFence takes /proc and /sys for the filesystems that are mounted beneath them. Where something beneath a
// path cannot be told apart, it stays outside the fence, which needs no warning.
func (s *scope) coverForFence(p Path) (bindings []plan.Binding) {
	if p.Pattern != "/proc" && p.Pattern != "/sys" {
		if !isWild(p) {
			s.direct(p, s.find(p)[0])
			p.Position.Line = 0
		}
		return s.coverForRule(p)
	}
	// A filesystem that goes from there must leave the fence, and an annex takes nothing away.
	s.watch.fixed[s.watch.asker] = true
	for _, index := range s.mounts.beneath(p.Pattern) {
		binding := s.mounts.bind(index, p.Pattern, plan.Mounted)
		if s.mounts.unprotectable(index, binding.Location) == "" && s.mounts.origin(index, binding.Location, p.Pattern) == "" {
			bindings = append(bindings, binding)
		}
	}
	return bindings
}

// isSteady reports whether a path leads through no symlink that the program could have pointed elsewhere.
func (b binder) isSteady(p Path, writes []Path) bool {
	for _, m := range b.matchesForFence(p) {
		for _, link := range m.links {
			if b.leadsToPrivatePlace(link) || !slices.ContainsFunc(writes, func(writable Path) bool { return b.holdsLink(writable, link) }) {
				continue
			}
			if p.Position.Line > 0 {
				b.warnf(p.Position, "name its target",
					"%q is left out of the fence, because the program could change the symlink %q", p.Pattern, link)
			}
			return false
		}
	}
	return true
}

func (s *scope) matchesForFence(p Path) []match {
	if isWild(p) {
		return s.sketch(p)
	}
	return s.find(p)
}

// holdsLink reports whether a symlink is at or beneath a path, which may itself be or go through one.
func (s *scope) holdsLink(p Path, link string) bool {
	dir, name := path.Split(ruleCoverKey(p))
	places := []string{path.Join(s.resolve(dir, false)[0].real, name)}
	for _, m := range s.matchesForFence(p) {
		places = append(places, m.real)
	}
	return slices.ContainsFunc(places, func(place string) bool {
		left, _, ok := plan.Align(place, link)
		return ok && left == ""
	})
}

// devicesAt lists the device that a path names, or for /dev those directly in it.
func (s *scope) devicesAt(p Path) (devices []plan.DeviceNode) {
	switch {
	case p.Pattern == "/" || p.Pattern == "/dev":
		p = Path{Pattern: "/dev/*"}
	case !isWithin(p.Pattern, "/dev"):
		return nil
	}
	// A device that goes must leave the fence, and an annex takes nothing away.
	defer s.watch.backTo(s.watch.askFor(Path{}))
	for _, m := range s.resolve(p.Pattern, true) {
		if m.exists && m.info.Mode&fs.ModeDevice != 0 {
			devices = append(devices, deviceNode(m.info))
		}
	}
	return devices
}
