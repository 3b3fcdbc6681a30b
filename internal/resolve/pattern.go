package resolve

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/spec"
)

// sketch resolves a rule's path that has a "*", which the kernel will match. The result keeps its wildcards.
// It has one more item for each symlink among the matches that is to be followed, and for each mount among them.
func (s *scope) sketch(p spec.Path) []match {
	return cached(s, s.cache.sketches, p, func() []match { return s.lookUpSketch(p) })
}

func (s *scope) lookUpSketch(p spec.Path) (found []match) {
	s.Unlisted = nil
	var descend func(at filetree.Match, rest string, isNew bool)
	descend = func(at filetree.Match, rest string, isNew bool) {
		for rest != "" {
			name, after, _ := strings.Cut(rest, "/")
			if strings.Contains(name, "*") {
				if isNew {
					found = append(found, s.withMounts(at, rest)...)
				}
				// Finding the symlinks beneath a "**" would take a walk of the whole tree.
				if name == "**" {
					return
				}
				for _, child := range s.waysToLinks(at, name) {
					next := s.Step(at, child)
					if after == "" || !next.Exists || next.Info.Mode.IsDir() {
						descend(next, after, len(next.Links) > len(at.Links))
					}
				}
				return
			}
			if !isNew && len(s.waysToLinks(at, name)) == 0 {
				return
			}
			next := s.Step(at, name)
			at, rest, isNew = next, after, isNew || len(next.Links) > len(at.Links)
		}
		if isNew {
			found = append(found, match{Match: at})
		}
	}
	descend(s.Root(), strings.TrimPrefix(p.Pattern, "/"), true)
	for _, m := range found {
		s.cache.watch.SawMatch(m.Match)
	}
	if s.isQuietAbout(p) {
		return found
	}
	switch base := found[0]; {
	case base.Unfollowed != "":
		s.warnUnfollowed(p, base)
	case s.Unlisted != nil:
		s.warnUnseen(p, s.Unlisted, "no symlink among the matches of %q is followed, since %v", p.Pattern, s.Unlisted)
	case !base.Exists && base.Failure == nil:
		s.warnMissing(p, "%q matches nothing yet", p.Pattern)
	}
	return found
}

// withMounts returns the pattern that goes on from a directory, and then its part on each mount beneath that.
func (s *scope) withMounts(dir filetree.Match, rest string) []match {
	whole := dir
	whole.Real = filetree.Extend(dir.Real, "/"+filetree.Pattern(rest))
	found := []match{{Match: whole}}
	for _, index := range s.Mounts.Beneath(dir.Real) {
		mount := s.Mounts.Mounts[index]
		if strings.Contains(rest, "**") && (mount.Device.Home() != "" || mount.Type == "nsfs") {
			continue
		}
		for _, narrowed := range filetree.Narrow(whole.Real, mount.Point) {
			found = append(found, match{filetree.Match{Real: narrowed, Links: dir.Links}, []int{index}, whole.Real})
		}
	}
	return found
}

// waysToLinks returns the entries of a directory that match a name, and are or could hold a symlink to follow.
// Directories of other users than root are never read, so nothing that they do makes work here.
func (s *scope) waysToLinks(dir filetree.Match, name string) []string {
	isOpen := dir.Info.Mode&0o022 != 0 && dir.Info.Mode&fs.ModeSticky == 0
	if !dir.Exists || !dir.Info.Mode.IsDir() || !s.Follows(dir.RootOnly) || isOpen || s.Mounts.Opacity(dir.Real) != nil {
		return nil
	}
	// Those of procfs come and go with each process.
	if top := s.Mounts.Top(dir.Real); top >= 0 && s.Mounts.Mounts[top].Device == filetree.Procfs {
		return nil
	}
	s.cache.watch.LookedForLinks(dir.Real, name)
	names := s.Names(dir.Real)
	if !strings.Contains(name, "*") {
		if _, exists := slices.BinarySearch(names, name); !exists {
			return nil
		}
		return []string{name}
	}
	key := path.Join(dir.Real, name)
	ways, known := s.ways[key]
	if !known {
		ways = slices.DeleteFunc(filetree.MatchingNames(names, name), func(child string) bool { return !filetree.MayHoldLink(s.Lstat(path.Join(dir.Real, child))) })
		s.ways[key] = ways
	}
	return ways
}
