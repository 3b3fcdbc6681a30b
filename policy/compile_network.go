package policy

import (
	"net/netip"
	"slices"

	"github.com/lintel/lintel/internal/plan"
)

// namedNetwork is a rule's entry that comes from a DNS answer.
type namedNetwork struct {
	plan.Network
	address Address
}

// addNetworks adds the peers that a rule covers or, with no rule, that a confined program may reach.
func (c *compiler) addNetworks(addresses []Address, rule *plan.Rule, program int) {
	for _, address := range addresses {
		network := plan.Network{Prefix: address.Network, FirstPort: address.FirstPort, LastPort: address.LastPort, Rule: rule, Program: program}
		if address.Name == "" {
			c.plan.Networks = append(c.plan.Networks, network)
			continue
		}
		for _, answer := range slices.SortedFunc(slices.Values(c.host.Names[address.Name]), netip.Addr.Compare) {
			answer = answer.Unmap().WithZone("")
			network.Prefix = netip.PrefixFrom(answer, answer.BitLen())
			c.named = append(c.named, namedNetwork{network, address})
		}
	}
}

// settleNetworks adds the DNS answers, which give way to a rule that already has the same peers.
func (c *compiler) settleNetworks() {
	owners := map[plan.Network]*plan.Rule{}
	owner := func(network plan.Network) *plan.Rule {
		rule := network.Rule
		if network.Rule = nil; rule != nil && owners[network] == nil {
			owners[network] = rule
		}
		return owners[network]
	}
	for _, network := range c.plan.Networks {
		owner(network)
	}
	for _, named := range c.named {
		if other := owner(named.Network); named.Rule != nil && other != named.Rule {
			c.warnf(named.address.Position, "merge the two rules", "rule %q does not cover %s, an address of %s, because rule %q has it",
				named.Rule.Name, named.Prefix.Addr(), named.address.Name, other.Name)
			continue
		}
		c.plan.Networks = append(c.plan.Networks, named.Network)
	}
}
