package policy

import (
	"path"
	"slices"

	"github.com/lintel/lintel/internal/plan"
)

// guard makes every write at or beneath a path, and to the symlinks that lead to it, need the warden's consent.
func (c *compiler) guard(s *scope, p Path, warden *plan.Rule) {
	for _, binding := range s.cover(p) {
		mark := c.mark(binding)
		if binding.Kind == plan.Staging {
			mark.Staging = true
		} else if mark.Warden == nil || mark.Warden.Rank < warden.Rank {
			mark.Warden, mark.WardenMirror = warden, binding.Kind == plan.Mirror
		}
	}
}

func (c *compiler) claimFiles(source *Rule, rule *plan.Rule) {
	for _, s := range c.scopesOf(source.Container, source.Position) {
		if s.container != nil {
			if c.plan.Selected == nil {
				c.plan.Selected = map[*plan.Rule][]uint64{}
			}
			c.plan.Selected[rule] = append(c.plan.Selected[rule], s.container.Cgroup)
		}
		s.forEachRulePath(source.Files, func(p Path) {
			s.claimPath(p, rule)
			s.markEnginesFiles(p)
			c.notePaths(s, ResolvedPath{Path: p, Rule: source})
			s.warnOfSwaps(p)
			// No other rule can have the path, and a large policy's matches would take a third of the compile's memory.
			delete(s.matches, p.Pattern)
		})
	}
}

// Engines write these files on the host, mount them in a container, and go on changing them.
var enginesFiles = []string{"/etc/hosts", "/etc/hostname", "/etc/resolv.conf"}

// markEnginesFiles also marks the files that others are mounted over, which an engine opens in order to copy from the container.
func (s *scope) markEnginesFiles(p Path) {
	for i := 0; s.container != nil && i < len(s.mounts.mounts); i++ {
		point := Path{Pattern: s.mounts.mounts[i].Point}
		if left, _, related := plan.Align(ruleCoverKey(p), point.Pattern); !related || left != "" || isWild(point) || !s.canCover(point.Pattern) {
			continue
		}
		if !s.find(point)[0].info.Mode.IsRegular() {
			continue
		}
		for _, binding := range s.cover(point) {
			if binding.Kind == plan.Mounted || binding.Kind == plan.Mirror || binding.Kind == plan.Direct && slices.Contains(enginesFiles, point.Pattern) {
				s.mark(binding).OfEngine = true
			}
		}
	}
}

func (s *scope) claimPath(p Path, rule *plan.Rule) {
	held := map[plan.Location]bool{}
	for _, binding := range s.earlierCover(p, ruleCoverKey(p)) {
		// A rule only passes through its symlinks.
		if binding.Kind != plan.Link {
			held[binding.Location] = !binding.Outbid
		}
	}
	bindings := s.coverForRule(p)
	for i, binding := range bindings {
		switch binding.Kind {
		case plan.Link:
		case plan.Staging:
			s.mark(binding).Staging = true
		default:
			late := s.previous != nil && !held[binding.Location]
			s.claims = append(s.claims, claim{rule: rule, path: p, scope: s, binding: &bindings[i], late: late})
		}
	}
}

// forEachRulePath takes a rule's files or a fence's paths. An annex leaves out those that its base has right.
func (s *scope) forEachRulePath(paths []Path, resolve func(Path)) {
	for _, p := range paths {
		if s.annex == nil || s.container != nil || s.annex.takesOver(p) {
			s.watch.forRule(p, func() { resolve(p) })
		}
	}
}

// warnOfSwaps is about files that are renewed by pointing a symlink at a new one, as the kubelet and certbot do.
func (s *scope) warnOfSwaps(p Path) {
	if isWild(p) {
		return
	}
	for _, m := range s.find(p) {
		if slices.ContainsFunc(m.links, func(link string) bool {
			return path.Base(link) == "..data" || path.Base(link) == path.Base(p.Pattern) && m.exists && m.info.Mode.IsRegular()
		}) {
			s.warnf(p.Position, "name the directory that holds its targets",
				"%q is a symlink, and a new file that it is pointed at is unprotected for some seconds", p.Pattern)
		}
	}
}

func (c *compiler) notePaths(s *scope, resolved ResolvedPath) {
	if s.container != nil || resolved.Rule == nil && resolved.Program == nil {
		return
	}
	// Its matches are listed only for those who ask.
	if resolved.Rule != nil && isWild(resolved.Path) {
		c.paths = append(c.paths, resolved)
		return
	}
	for _, m := range s.find(resolved.Path) {
		resolved.Real, resolved.Exists = m.real, m.exists
		c.paths = append(c.paths, resolved)
	}
}
