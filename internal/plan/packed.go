package plan

import (
	"iter"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/filetree"
)

// PlainCover is the cover of a path that leads straight to one file. Most are such, and as a Binding each would
// take eight times the memory.
type PlainCover struct {
	Path string
	// Home is an index into the scope's Homes.
	Home uint32
}

// bindAt takes a binding that holds only what its mount decides, and returns that of a path on the mount.
func bindAt(home Binding, path string) Binding {
	rest, _ := filetree.Within(path, home.Anchor.Point)
	home.Real, home.Location.Path = path, filetree.Extend(home.Anchor.Root, rest)
	return home
}

// Pack moves the plain covers from Covers to Plain. Those that an earlier scope has packed are in order already.
func (s *Scope) Pack(earlier *Scope) {
	homes := map[Binding]uint32{}
	var last Binding
	var lastIndex uint32
	s.Plain = make([]PlainCover, 0, len(s.Covers))
	pack := func(path string, bindings []Binding) bool {
		if len(bindings) != 1 {
			return false
		}
		home := Binding{Location: filetree.Location{Device: bindings[0].Location.Device}, Anchor: bindings[0].Anchor, Uncacheable: bindings[0].Uncacheable}
		if bindings[0] != bindAt(home, path) {
			return false
		}
		if home != last {
			index, known := homes[home]
			if !known {
				index = uint32(len(s.Homes))
				homes[home], s.Homes = index, append(s.Homes, home)
			}
			last, lastIndex = home, index
		}
		s.Plain = append(s.Plain, PlainCover{path, lastIndex})
		return true
	}
	for _, plain := range earlier.Plain {
		if pack(plain.Path, s.Covers[plain.Path]) {
			delete(s.Covers, plain.Path)
		}
	}
	others := map[string][]Binding{}
	for path, bindings := range s.Covers {
		if !pack(path, bindings) {
			others[path] = bindings
		}
	}
	slices.SortFunc(s.Plain, func(a, b PlainCover) int { return strings.Compare(a.Path, b.Path) })
	s.Covers = others
}

// Cover returns the bindings of a path of the policy.
func (s *Scope) Cover(key string) (bindings []Binding, known bool) {
	if bindings, known = s.Covers[key]; known {
		return bindings, true
	}
	i, known := slices.BinarySearchFunc(s.Plain, key, func(p PlainCover, key string) int { return strings.Compare(p.Path, key) })
	if !known {
		return nil, false
	}
	return []Binding{bindAt(s.Homes[s.Plain[i].Home], key)}, true
}

// PathsOn yields the keys of the covers and identities that have a binding on a filesystem.
func (s *Scope) PathsOn(device filetree.Device) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, all := range []map[string][]Binding{s.Covers, s.Identities} {
			for key, bindings := range all {
				if slices.ContainsFunc(bindings, func(b Binding) bool { return b.Location.Device == device }) && !yield(key) {
					return
				}
			}
		}
		for _, plain := range s.Plain {
			if s.Homes[plain.Home].Location.Device == device && !yield(plain.Path) {
				return
			}
		}
	}
}
