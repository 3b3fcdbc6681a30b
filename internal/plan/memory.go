package plan

import (
	"slices"

	"github.com/lintel/lintel/internal/filetree"
)

// Memory is what earlier compiles of one policy found. It keeps a change to the host from changing
// what the policy means. It is stored with the pinned state, so its fields may only be added to.
type Memory struct {
	// Scopes is keyed by "" for the host, and otherwise by a container's id and cgroup, and the tenant if any.
	Scopes map[string]*Scope
}

// Scope is the memory of one file tree.
type Scope struct {
	// Mounts are those there were when the policy's owner loaded it.
	Mounts []Mount
	// Covers and Identities are keyed by the policy's path.
	Covers     map[string][]Binding
	Identities map[string][]Binding
	// Plain holds the covers that Pack has taken out of Covers, sorted. Homes has a binding for each of their mounts.
	Plain []PlainCover
	Homes []Binding
}

// Mount is a mount as it was first seen. Its device is zero once its filesystem is gone.
type Mount struct {
	ID     int
	Parent int
	Device filetree.Device
	Anchor filetree.Anchor
}

// Binding ties a path, with its symlinks and wildcards resolved, to a location.
type Binding struct {
	Real     string
	Location filetree.Location
	Anchor   filetree.Anchor
	Kind     BindingKind
	// Whole is set if Real is the part of a pattern that lies on one mount. It is that pattern.
	Whole string
	// Uncacheable describes the location's filesystem.
	Uncacheable bool
	// Indirect is set when the path came here through a symlink, or a mount that has changed.
	Indirect bool
	// Outbid is set when another rule decides at the location.
	Outbid bool
	// Remembered is set when the path has led here, and no longer does.
	Remembered bool
	// Shebang is the rest of the first line of a file that starts with "#!".
	Shebang string
}

// BindingKind says how a path came to a location.
type BindingKind int

// The kinds of binding.
const (
	// Direct is the file that the path leads to.
	Direct BindingKind = iota
	// Mounted is a filesystem that is mounted beneath the path, or hidden under it.
	Mounted
	// Mirror is the copy in an overlay's upper directory.
	Mirror
	// Staging is that overlay's work directory.
	Staging
	// Link is a symlink that was followed on the way.
	Link
)

// Without returns the memory less the filesystems that are gone, whose device numbers may now mean others.
func (m *Memory) Without(gone map[filetree.Device]bool) *Memory {
	if m == nil || len(gone) == 0 {
		return m
	}
	prune := func(all map[string][]Binding) map[string][]Binding {
		kept := make(map[string][]Binding, len(all))
		for path, bindings := range all {
			kept[path] = Remaining(bindings, gone)
		}
		return kept
	}
	next := &Memory{Scopes: make(map[string]*Scope, len(m.Scopes))}
	for id, scope := range m.Scopes {
		mounts := slices.Clone(scope.Mounts)
		for i := range mounts {
			if gone[mounts[i].Device] {
				mounts[i].Device = filetree.Device{}
			}
		}
		plain := slices.DeleteFunc(slices.Clone(scope.Plain), func(p PlainCover) bool { return gone[scope.Homes[p.Home].Location.Device] })
		next.Scopes[id] = &Scope{Mounts: mounts, Covers: prune(scope.Covers), Identities: prune(scope.Identities), Plain: plain, Homes: scope.Homes}
	}
	return next
}

// Remaining returns the bindings that are not on a filesystem which has gone.
func Remaining(bindings []Binding, gone map[filetree.Device]bool) []Binding {
	if isGone := func(b Binding) bool { return gone[b.Location.Device] }; slices.ContainsFunc(bindings, isGone) {
		return slices.DeleteFunc(slices.Clone(bindings), isGone)
	}
	return bindings
}
