package sensor

import (
	"sync/atomic"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/watch"
)

func (s *Sensor) mountChanges() uint64 {
	s.viewing.RLock()
	defer s.viewing.RUnlock()
	if s.closed {
		return 0
	}
	return atomic.LoadUint64(&s.install.state.MountChanges)
}

// removeCompiledGrafts hands the new mounts that a plan has seen over to its tables, whose places can be cached.
func (s *Sensor) removeCompiledGrafts(src source, compiled *watch.Set) error {
	if atomic.LoadUint32(&s.install.state.Grafts) == 0 {
		return nil
	}
	mounted := compiled.StillMounted()
	return s.install.removeGrafts(func(device uint32, graft *bpf.CGraft) bool {
		return graft.Change <= src.mountChanges && mounted[filetree.DeviceOf(device)]
	})
}

func (in *install) removeGrafts(unwanted func(uint32, *bpf.CGraft) bool) error {
	grafts := in.maps[bpf.CMapGrafts]
	var devices []uint32
	err := readAll(grafts, func(device uint32, _ *bpf.CGraft) { devices = append(devices, device) })
	for _, device := range devices {
		// It is read again at the last moment, since its device number may have passed to a newer one.
		var graft bpf.CGraft
		if grafts.Lookup(device, &graft) == nil && unwanted(device, &graft) && grafts.Delete(device) == nil {
			atomic.AddUint32(&in.state.Grafts, ^uint32(0))
		}
	}
	return err
}
