package sensor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/lintel/lintel/internal/bpf"
)

// attach loads and attaches those of the hooks that are not attached yet.
func (s *Sensor) attach(wanted []hook) error {
	in := s.install
	missing := slices.DeleteFunc(slices.Clone(wanted), func(h hook) bool { return in.links[h.pinName()] != nil || in.absent[h] })
	// The survey comes with the hooks that follow processes, so that the kernel's types are decoded once.
	if in.survey == nil && slices.ContainsFunc(wanted, func(h hook) bool { return h.program == bpf.CProgTaskFreed }) {
		missing = append(missing, surveyHook)
	}
	if len(missing) == 0 {
		s.firstLoader = nil
		return nil
	}
	loader, err := s.newLoader()
	if err != nil {
		return err
	}
	for _, h := range missing {
		in.absent[h] = !loader.kernel.needs(h)
	}
	missing = slices.DeleteFunc(missing, func(h hook) bool { return in.absent[h] })
	// All are verified before any is attached, so that the hooks which work together start together.
	programs, err := loader.loadAll(missing)
	for _, program := range programs {
		defer program.Close()
	}
	if err != nil {
		return err
	}
	for i, h := range missing {
		if err := s.attachOne(h, programs[i].Program, programs[i].place); err != nil {
			return fmt.Errorf("attach to %s: %w", h.target, explainAttach(err))
		}
	}
	return nil
}

func (s *Sensor) attachOne(h hook, program *ebpf.Program, place ebpf.AttachType) (err error) {
	in := s.install
	if h == surveyHook {
		if in.survey, err = link.AttachIter(link.IterOptions{Program: program}); err == nil {
			_ = pinAt(in.dir, surveyPin, program) // The next start can do without.
		}
		return err
	}
	if h.program == bpf.CProgMoveEnds {
		in.restartEpochs()
	}
	if h.program == bpf.CProgCgroupPopulated {
		// These may have filled again unseen.
		if err := deleteAll[uint64, uint8](in.maps[bpf.CMapEmptied]); err != nil {
			return err
		}
	}
	if h.program == bpf.CProgFileReplaced {
		// A file's times come from a clock that can be a tick behind.
		atomic.StoreUint64(&in.state.ReplacementsSince, uint64(time.Now().Add(-10*time.Millisecond).Unix()))
	}
	var attached link.Link
	switch program.Type() {
	case ebpf.LSM:
		attached, err = link.AttachLSM(link.LSMOptions{Program: program})
	case ebpf.CGroupSockAddr:
		var root string
		if root, err = rootCgroup(s.options.HostRoot); err == nil {
			attached, err = link.AttachCgroup(link.CgroupOptions{Path: root, Attach: place, Program: program})
		}
	default:
		attached, err = link.AttachTracing(link.TracingOptions{Program: program})
	}
	if err == nil {
		s.view(func() { in.links[h.pinName()] = attached })
	}
	return err
}

// detach removes every hook but these.
func (s *Sensor) detach(kept []hook) (err error) {
	in := s.install
	followed := in.has(bpf.CProgTaskFreed)
	var leaving departure
	staying := map[string]bool{}
	for _, h := range kept {
		staying[h.pinName()] = true
	}
	defer leaving.freePrograms()
	for _, class := range []string{guardPrefix, trackPrefix} {
		var links []link.Link
		for name, attached := range in.links {
			if !strings.HasPrefix(name, class) || staying[name] {
				continue
			}
			s.view(func() { delete(in.links, name) })
			if pin := filepath.Join(in.dir, name); in.dir != "" && exists(pin) {
				err = errors.Join(err, os.Remove(pin))
			}
			links = append(links, attached)
		}
		leaving.detach(links)
	}
	if !in.has(bpf.CProgMountAsked) {
		err = errors.Join(err, in.removeGrafts(func(uint32, *bpf.CGraft) bool { return true }))
		err = errors.Join(err, deleteIf(in.maps[bpf.CMapMountPoints], func(uint64, *uint64) bool { return true }))
	}
	// With nothing to remove them, these entries would come to stand for other processes.
	if followed && !in.has(bpf.CProgTaskFreed) {
		err = errors.Join(err, deleteIf(in.maps[bpf.CMapProcesses], func(uint64, *bpf.CProcess) bool { return true }))
		in.state.Processes = 0
		clear(in.state.Accounts[:])
		clear(in.state.Census[:])
		atomic.AndUint64(&in.state.Detours, uint64(bpf.CDetourDETOUR_SCRIPT-1))
	}
	return err
}

func (in *install) has(program string) bool {
	for name := range in.links {
		if strings.Contains(name, "-"+program+"-") {
			return true
		}
	}
	return false
}

// attached lists the hooks that are in place.
func (in *install) attached() (list []hook) {
	for name := range in.links {
		parts := strings.SplitN(name, "-", 3)
		list = append(list, hook{class: parts[0] + "-", program: parts[1], target: parts[2]})
	}
	return list
}
