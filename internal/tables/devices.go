package tables

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/plan"
)

func (b *builder) addDevices() {
	claimsOn := func(device plan.DeviceNode) (claims []*plan.Claim) {
		for i := range b.plan.Devices[device] {
			claims = append(claims, &b.plan.Devices[device][i])
		}
		return claims
	}
	for _, device := range sortedDevices(b.plan.Devices) {
		claims := b.within(nil, claimsOn(device.WholeMajor())...)
		if device != device.WholeMajor() {
			claims = b.within(claims, claimsOn(device)...)
		}
		b.addNumber(uint32(bpf.CLinkLINK_DEVICES), deviceNumber(device), b.coverNode(claims))
	}
	nodes := map[bpf.CNode]uint32{}
	for _, device := range sortedDevices(b.plan.FencedDevices) {
		node := b.fenceNode(*b.plan.FencedDevices[device])
		if nodes[node] == 0 {
			nodes[node] = b.addNode(node)
		}
		b.addNumber(uint32(bpf.CLinkLINK_FENCED_DEVICES), deviceNumber(device), nodes[node])
	}
}

func sortedDevices[T any](devices map[plan.DeviceNode]T) []plan.DeviceNode {
	return slices.SortedFunc(maps.Keys(devices), func(x, y plan.DeviceNode) int { return cmp.Compare(deviceNumber(x), deviceNumber(y)) })
}

// deviceNumber has the type of file, as in a mode, above the kernel's number.
func deviceNumber(device plan.DeviceNode) uint64 {
	const character, block = 0o020000, 0o060000
	if device.Block {
		return block<<32 | uint64(device.Device.Kernel())
	}
	return character<<32 | uint64(device.Device.Kernel())
}
