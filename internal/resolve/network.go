package resolve

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/spec"
)

// namedNetwork is an entry that comes from a DNS answer.
type namedNetwork struct {
	plan.Network
	address *spec.Address
	author  *author
}

// addNetworks adds the peers that a rule covers or, with no rule, that a confined program may reach.
func (a *author) addNetworks(addresses []spec.Address, rule *plan.Rule, program int) {
	for i := range addresses {
		address := &addresses[i]
		network := plan.Network{Prefix: address.Network, FirstPort: address.FirstPort, LastPort: address.LastPort, Program: program}
		network.Position = &address.Position
		if rule != nil {
			network.Rule, network.Group = rule, a.group(rule.Layer, nil)
		}
		if address.Name == "" {
			a.plan.Networks = append(a.plan.Networks, network)
			continue
		}
		for _, answer := range slices.SortedFunc(slices.Values(a.host.Names[address.Name]), netip.Addr.Compare) {
			answer = answer.Unmap().WithZone("")
			network.Prefix = netip.PrefixFrom(answer, answer.BitLen())
			a.named = append(a.named, namedNetwork{network, address, a})
		}
	}
}

// settleNetworks adds the DNS answers. One gives way to a rule of its layer that already has the same peers,
// unless that is only an audit.
func (c *resolution) settleNetworks() {
	if len(c.named) == 0 {
		return
	}
	type peers struct {
		prefix      netip.Prefix
		first, last uint16
		group       int32
	}
	owners := map[peers]*plan.Rule{}
	ownerOf := func(network plan.Network) *plan.Rule {
		key := peers{network.Prefix, network.FirstPort, network.LastPort, network.Group}
		if network.Rule == nil || network.Rule.IsAudit {
			return network.Rule
		}
		owners[key] = cmp.Or(owners[key], network.Rule)
		return owners[key]
	}
	for _, network := range c.plan.Networks {
		ownerOf(network)
	}
	for _, named := range c.named {
		if other := ownerOf(named.Network); other != named.Rule {
			named.author.warn(problemf(named.address.Position, "merge the two rules",
				"rule %q does not cover %s, an address of %s, because rule %q has it", named.Rule.Name, named.Prefix.Addr(), named.address.Name, other.Name))
			continue
		}
		c.plan.Networks = append(c.plan.Networks, named.Network)
	}
}
