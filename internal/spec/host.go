package spec

import (
	"net/netip"

	"github.com/lintel/lintel/internal/filetree"
)

// Host is what a policy is compiled against.
type Host struct {
	Files filetree.View
	// Names holds the addresses that each DNS name in the policy stands for.
	Names      map[string][]netip.Addr
	Containers []filetree.Container
	Tenants    []*Tenant
}

// Tenant is a layer from someone who is not the host's owner. It binds only the processes of its own containers.
// It does not change: a new version is another Tenant with the same name.
type Tenant struct {
	Name string
	// Containers picks the tenant's. All its paths are theirs.
	Containers Selector
	// Owner is set for the part of the host's own policy that binds one user's rootless containers.
	Owner uint32
	// Policy is nil if this version could not be parsed, or is over its quota. Problems then says why.
	Policy   *Policy
	Problems Problems
}
