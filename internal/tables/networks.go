package tables

import (
	"cmp"
	"hash/fnv"
	"maps"
	"math"
	"net/netip"
	"slices"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/plan"
)

// maxRanges bounds the ranges that networks inherit from the wider ones around them.
const maxRanges = 250_000

// addNetworks gives every prefix the whole answer for each of its ports, so that one trie lookup decides.
func (b *builder) addNetworks(networks []plan.Network, linkOffset bpf.CLink) {
	byPrefix := map[netip.Prefix][]*plan.Network{}
	for i := range networks {
		network := &networks[i]
		byPrefix[network.Prefix] = append(byPrefix[network.Prefix], network)
	}
	// In this order each prefix comes after those that hold it.
	prefixes := slices.SortedFunc(maps.Keys(byPrefix), func(x, y netip.Prefix) int {
		return cmp.Or(x.Addr().Compare(y.Addr()), cmp.Compare(x.Bits(), y.Bits()))
	})
	type holder struct {
		prefix netip.Prefix
		ranges []portRange
	}
	var holders []holder
	total := 0
	for _, prefix := range prefixes {
		for len(holders) > 0 && !holders[len(holders)-1].prefix.Contains(prefix.Addr()) {
			holders = holders[:len(holders)-1]
		}
		ranges := []portRange{{last: math.MaxUint16}}
		if len(holders) > 0 {
			ranges = holders[len(holders)-1].ranges
		}
		ranges = b.overlay(ranges, byPrefix[prefix])
		holders = append(holders, holder{prefix, ranges})
		total += len(ranges)
		if total > maxRanges {
			b.refuse(byPrefix[prefix][0].Position, "list fewer ports on wide networks, or fewer networks within those",
				"with the ports of the networks around them, the policy's networks have more than the limit of 250,000 ranges of ports")
			return
		}
		b.addRanges(prefix, ranges, linkOffset)
	}
}

// portRange runs from the end of the one before it.
type portRange struct {
	last    int
	cover   cover
	allowed []int
}

// overlay returns the ranges of a prefix, given those of the nearest one that holds it.
func (b *builder) overlay(outer []portRange, networks []*plan.Network) []portRange {
	var ends []int
	for _, r := range outer {
		ends = append(ends, r.last)
	}
	for _, network := range networks {
		ends = append(ends, max(int(network.FirstPort)-1, 0), int(network.LastPort))
	}
	slices.Sort(ends)
	ends = slices.Compact(ends)
	ranges := make([]portRange, len(ends))
	for i, last := range ends {
		if outer[0].last < last {
			outer = outer[1:]
		}
		ranges[i] = portRange{last: last, cover: outer[0].cover, allowed: slices.Clip(outer[0].allowed)}
	}

	// The narrowest is written last, and of equals the first in the plan.
	networks = slices.Clone(networks)
	slices.SortStableFunc(networks, func(x, y *plan.Network) int { return cmp.Compare(x.LastPort-x.FirstPort, y.LastPort-y.FirstPort) })
	for _, network := range slices.Backward(networks) {
		first, _ := slices.BinarySearch(ends, int(network.FirstPort))
		for i := first; i < len(ends) && ends[i] <= int(network.LastPort); i++ {
			if network.Rule != nil {
				ranges[i].cover = b.within(ranges[i].cover, &network.Claim)
			} else if !slices.Contains(ranges[i].allowed, network.Program) {
				ranges[i].allowed = append(ranges[i].allowed, network.Program)
			}
		}
	}
	return ranges
}

func (b *builder) addRanges(prefix netip.Prefix, ranges []portRange, linkOffset bpf.CLink) {
	var words []uint64
	for _, r := range ranges {
		word := uint64(b.setOf(r.allowed))<<bpf.CPortRangeRANGE_SET_SHIFT | uint64(b.coverNode(r.cover))<<bpf.CPortRangeRANGE_NODE_SHIFT
		if n := len(words); n > 0 && words[n-1]&^math.MaxUint16 == word {
			words = words[:n-1]
		}
		words = append(words, word|uint64(r.last))
	}
	link := bpf.CLinkLINK_IPV6
	if prefix.Addr().Is4() {
		link = bpf.CLinkLINK_IPV4
	}
	b.addBits(uint32(link-linkOffset), string(prefix.Addr().AsSlice()), prefix.Bits(), bpf.CMatch{Value: b.addWords(words...), Length: uint32(len(words))})
}

func (b *builder) addAbstractSockets() {
	for _, name := range slices.Sorted(maps.Keys(b.plan.AbstractSockets)) {
		hash := fnv.New64a()
		hash.Write([]byte(name))
		b.addNumber(uint32(bpf.CLinkLINK_ABSTRACT_SOCKETS), hash.Sum64(), b.setOf(b.plan.AbstractSockets[name]))
	}
}
