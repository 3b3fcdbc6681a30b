package resolve

import (
	"io/fs"
	"path"
	"slices"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/spec"
)

// From version 255, systemd starts this in a unit to set each of its processes up.
var launchers = []string{"/usr/lib/systemd/systemd-executor", "/lib/systemd/systemd-executor"}

func (c *resolution) markLaunchers() {
	mayBindLauncher := func(p *plan.Program) bool { return p.Binds && p.NeedsNoExe() }
	if !slices.ContainsFunc(c.plan.Programs, mayBindLauncher) {
		return
	}
	for _, launcher := range launchers {
		p := spec.Path{Pattern: launcher}
		if !c.hostScope.find(p)[0].Exists {
			continue
		}
		for _, file := range c.hostScope.identity(p) {
			c.hostScope.mark(file, &p.Position).Launcher = true
		}
	}
}

func (b binder) bindFences() {
	writes := b.withPrivatePlaces(b.definition.Confinements[kind.OnlyWrites].Paths)
	for _, p := range b.withPrivatePlaces(b.definition.Confinements[kind.OnlyReads].Paths) {
		b.bindFence(p, false, writes)
	}
	for _, p := range writes {
		b.bindFence(p, true, writes)
	}
}

func (b binder) bindFence(p spec.Path, writable bool, writes []spec.Path) {
	enter := func(fences *plan.Fences) {
		if b.enter(&fences.ReadableBy); writable {
			b.enter(&fences.WritableBy)
		}
	}
	for point, fences := range map[string]*plan.Fences{"/proc": &b.plan.Proc, "/sys": &b.plan.Sys} {
		if p.Pattern == point || p.Pattern == "/" {
			enter(fences)
		} else if filetree.IsWithin(p.Pattern, point) && b.isOnKernelCopy(p) {
			b.reject(p.Position, "name "+point+" whole", "%q cannot be in a fence, because a file there has the same name in every copy of %s", p.Pattern, point)
			return
		}
	}
	if !b.isSteady(p, writes) {
		return
	}
	for _, binding := range b.coverForFence(p) {
		if isLive(binding) {
			enter(&b.markOf(binding).Fences)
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

func (s *scope) isOnKernelCopy(p spec.Path) bool {
	top := s.Mounts.Top(p.Pattern)
	return top >= 0 && isKernelCopy(s.Mounts.Mounts[top].Type)
}

func isKernelCopy(filesystem string) bool { return filesystem == "proc" || filesystem == "sysfs" }

// coverForFence takes /proc and /sys for the filesystems that are mounted beneath them. Where something beneath a
// path cannot be told apart, it stays outside the fence, which needs no warning.
func (s *scope) coverForFence(p spec.Path) (bindings []plan.Binding) {
	if p.Pattern != "/proc" && p.Pattern != "/sys" {
		if !p.IsWild() {
			s.direct(p, s.find(p)[0])
			p.Position.Line = 0
		}
		return s.coverForRule(p)
	}
	for _, index := range s.Mounts.Beneath(p.Pattern) {
		binding := s.bindOn(index, p.Pattern, plan.Mounted)
		if s.Mounts.Unprotectable(index, binding.Location) == "" && s.Mounts.Origin(index, binding.Location, p.Pattern) == "" {
			bindings = append(bindings, binding)
		}
	}
	return bindings
}

// isSteady reports whether a path leads through no symlink that the program could have pointed elsewhere.
func (b binder) isSteady(p spec.Path, writes []spec.Path) bool {
	for _, m := range b.findForRule(p) {
		for _, link := range m.Links {
			if b.leadsToPrivatePlace(link) || !slices.ContainsFunc(writes, func(writable spec.Path) bool { return b.holdsLink(writable, link) }) {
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

// holdsLink reports whether a symlink is at or beneath a path, which may itself be or go through one.
func (s *scope) holdsLink(p spec.Path, link string) bool {
	dir, name := path.Split(filetree.Pattern(p.Pattern))
	places := []string{path.Join(s.Find(dir).Real, name)}
	for _, m := range s.findForRule(p) {
		places = append(places, m.Real)
	}
	return slices.ContainsFunc(places, func(place string) bool { return filetree.Align(place, link).Match != "" })
}

// devicesAt lists the device that a path names, or for /dev those directly in it.
func (s *scope) devicesAt(p spec.Path) (devices []plan.DeviceNode) {
	switch {
	case p.Pattern == "/" || p.Pattern == "/dev":
		p = spec.Path{Pattern: "/dev/*"}
	case !filetree.IsWithin(p.Pattern, "/dev"):
		return nil
	}
	for _, m := range s.Resolve(p.Pattern) {
		if m.Exists && m.Info.Mode&fs.ModeDevice != 0 {
			devices = append(devices, plan.NodeOf(m.Info))
		}
	}
	return devices
}
