package policy

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/plan"
)

// sketch resolves a rule's path that has a "*", which the kernel will match. The result keeps its wildcards.
// It has one more item for each symlink among the matches that is to be followed, and for each mount among them.
func (s *scope) sketch(p Path) (found []match) {
	s.unlisted = nil
	var descend func(at match, rest string, isNew bool)
	descend = func(at match, rest string, isNew bool) {
		for rest != "" {
			name, after, _ := strings.Cut(rest, "/")
			if strings.Contains(name, "*") {
				if isNew {
					found = append(found, s.withMounts(at, rest)...)
				}
				for _, child := range s.waysToLinks(at, name) {
					next := s.step(at, child)
					if after == "" || !next.exists || next.info.Mode.IsDir() {
						descend(next, after, len(next.links) > len(at.links))
					}
				}
				return
			}
			if !isNew && len(s.waysToLinks(at, name)) == 0 {
				return
			}
			next := s.step(at, name)
			at, rest, isNew = next, after, isNew || len(next.links) > len(at.links)
		}
		if isNew {
			found = append(found, at)
		}
	}
	descend(s.root(), strings.TrimPrefix(p.Pattern, "/"), true)
	s.watch.concern(found)
	if p.Position.Line == 0 || s.container != nil && s.before != nil {
		return found
	}
	switch base := found[0]; {
	case base.unfollowed != "":
		s.warnUnfollowed(p, base)
	case s.unlisted != nil:
		s.warnUnseen(p, s.unlisted, "no symlink among the matches of %q is followed, since %v", p.Pattern, s.unlisted)
	case !base.exists && base.failure == nil:
		s.warnMissing(p, "%q matches nothing yet", p.Pattern)
	}
	return found
}

// withMounts returns the pattern that goes on from a directory, and then its part on each mount beneath that.
func (s *scope) withMounts(dir match, rest string) []match {
	whole := dir
	whole.real = plan.Extend(dir.real, "/"+strings.ReplaceAll(rest, "*", plan.Wildcard))
	found := []match{whole}
	for _, index := range s.mounts.beneath(dir.real) {
		if narrowed, ok := plan.Narrow(whole.real, s.mounts.mounts[index].Point); ok {
			found = append(found, match{real: narrowed, links: dir.links, onMounts: []int{index}})
		}
	}
	return found
}

// waysToLinks returns the entries of a directory that match a name, and are or could hold a symlink to follow.
// Directories of other users than root are never read, so nothing that they do makes work here.
func (s *scope) waysToLinks(dir match, name string) []string {
	isOpen := dir.info.Mode&0o022 != 0 && dir.info.Mode&fs.ModeSticky == 0
	if !dir.exists || !dir.info.Mode.IsDir() || !s.follows(dir.rootOnly) || isOpen || s.mounts.opacity(dir.real) != nil {
		return nil
	}
	s.watch.forLinks(dir.real, name)
	names := s.listing(dir.real)
	if !strings.Contains(name, "*") {
		if _, exists := slices.BinarySearch(names, name); !exists {
			return nil
		}
		return []string{name}
	}
	key := path.Join(dir.real, name)
	ways, known := s.ways[key]
	if !known {
		ways = slices.DeleteFunc(matchingNames(names, name), func(child string) bool { return linkKind(s.lstat(path.Join(dir.real, child))) == "" })
		s.ways[key] = ways
	}
	return ways
}

// linkKind is "" for a file that is neither a symlink nor a directory of root's.
func linkKind(info FileInfo, err error) string {
	if kind := info.Mode.Type(); err == nil && info.UID == 0 && (kind == fs.ModeSymlink || kind == fs.ModeDir) {
		return kind.String()
	}
	return ""
}

// withMatches returns the resolved paths with each of a rule's that has a "*" replaced by its matches, up to a limit.
func (c *Compiled) withMatches() (all []ResolvedPath) {
	isPending := func(p ResolvedPath) bool { return p.Real == "" }
	patterns := 0
	for _, resolved := range c.paths {
		if isPending(resolved) {
			patterns++
		}
	}
	files := freeWalker(c.host.Files, c.hostMounts)
	files.follows, files.limit = func(rootOnly bool) bool { return rootOnly }, maxMatches/max(patterns, 1)
	for _, resolved := range c.paths {
		if !isPending(resolved) {
			all = append(all, resolved)
			continue
		}
		for _, m := range files.resolve(resolved.Path.Pattern, true) {
			resolved.Real, resolved.Exists = m.real, m.exists
			all = append(all, resolved)
		}
	}
	return all
}
