package resolve

import (
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/spec"
)

const (
	nvidiaMajor = 195
	drmMajor    = 226
)

// These drivers get their major numbers when they are loaded.
var gpuDrivers = []string{"nvidia-uvm", "nvidia-caps", "nvidia-caps-imex-channels", "nvidia-nvswitch", "nvidia-nvlink", "kfd"}

// addDevices looks in the host's /dev, for a tenant too, since a device has the same number everywhere.
func (a *author) addDevices(paths []spec.Path, rule *plan.Rule) {
	s, err := a.openScope(a.host.Files, nil)
	if err != nil {
		a.errorf(rule.Position, "", "the host's mounts cannot be read: %v", err)
		return
	}
	for i := range paths {
		p := &paths[i]
		if p.Pattern == spec.GPU {
			for _, major := range a.gpuMajors() {
				s.addDevice(p, rule, plan.DeviceNode{Device: filetree.Device{Major: major, Minor: filetree.AnyMinor}})
			}
			continue
		}
		// A device can be replaced by another of the same name, which no watch would show, so this is never cached.
		delete(s.cache.matches, filetree.Pattern(p.Pattern))
		for _, m := range s.find(*p) {
			if m.Exists && !m.Info.Mode.IsDir() && m.Info.Mode&fs.ModeDevice == 0 {
				s.warnf(p.Position, `put it under "files"`, "%q is not a device", m.Real)
			}
			s.addDevicesBeneath(p, rule, m.Match)
		}
	}
}

func (s *scope) addDevicesBeneath(p *spec.Path, rule *plan.Rule, m filetree.Match) {
	if m.Info.Mode&fs.ModeDevice != 0 {
		s.addDevice(p, rule, plan.NodeOf(m.Info))
	}
	for _, name := range s.List(m, "*") {
		// A symlink may name a device, but leads into no other directory.
		if child := s.Step(m, name); len(child.Links) == len(m.Links) || !child.Info.Mode.IsDir() {
			s.addDevicesBeneath(p, rule, child)
		}
	}
}

func (s *scope) addDevice(p *spec.Path, rule *plan.Rule, node plan.DeviceNode) {
	claim := plan.Claim{Rule: rule, Position: &p.Position, Group: s.groupOf(group{layer: rule.Layer})}
	for _, other := range s.plan.Devices[node] {
		if other.Rule == rule {
			return
		}
		if other.Group == claim.Group && !claim.OnlyAdds {
			claim.OnlyAdds = true
			s.reject(p.Position, "merge the two rules", "rule %q does not decide on %q, because rule %q (%s) names the same device",
				rule.Name, p.Pattern, other.Rule.Name, other.Rule.Position)
		}
	}
	s.plan.Devices[node] = slices.Insert(s.plan.Devices[node], 0, claim)
}

func (c *resolution) gpuMajors() []uint32 {
	files := c.host.Files
	majors := gpuMajors(files)
	c.driversChanged = func() bool { return !slices.Equal(gpuMajors(files), majors) }
	return majors
}

func gpuMajors(files filetree.View) []uint32 {
	majors := []uint32{nvidiaMajor, drmMajor}
	// Without this file there are only the fixed numbers.
	drivers, _ := files.ReadStart("/proc/devices", 1<<20)
	characters, _, _ := strings.Cut(string(drivers), "Block devices:")
	for line := range strings.Lines(characters) {
		number, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if major, err := strconv.ParseUint(number, 10, 12); err == nil && slices.Contains(gpuDrivers, name) {
			majors = append(majors, uint32(major))
		}
	}
	return majors
}
