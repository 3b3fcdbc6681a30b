package sensor

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"

	"github.com/lintel/lintel/internal/bpf"
)

// attach loads and attaches those of the hooks that are not attached yet.
func (s *Sensor) attach(wanted []hook) error {
	in := s.install
	missing := slices.DeleteFunc(slices.Clone(wanted), func(h hook) bool { return in.links[h.pinName()] != nil || in.absent[h.target] })
	if len(missing) == 0 {
		return nil
	}
	// Decoding the kernel's types takes more memory than anything else that the sensor does.
	defer debug.FreeOSMemory()
	programs, err := s.load(missing)
	if err != nil {
		return err
	}
	defer programs.Close()
	for _, h := range missing {
		program := programs.Programs[h.pinName()]
		if program == nil {
			continue
		}
		if h.program == bpf.CProgMoveEnds {
			in.restartEpochs()
		}
		var attached link.Link
		if program.Type() == ebpf.LSM {
			attached, err = link.AttachLSM(link.LSMOptions{Program: program})
		} else {
			attached, err = link.AttachTracing(link.TracingOptions{Program: program})
		}
		if err != nil {
			return fmt.Errorf("attach to %s: %w", h.target, err)
		}
		s.view(func() { in.links[h.pinName()] = attached })
	}
	return nil
}

// restartEpochs mends an epoch that was left odd when the hooks on moves were last detached.
func (in *install) restartEpochs() {
	for i := range in.state.Epochs {
		atomic.AndUint32(&in.state.Epochs[i], ^uint32(1))
	}
}

// load has the kernel verify the hooks' programs, which it returns under the hooks' pin names.
func (s *Sensor) load(list []hook) (*ebpf.Collection, error) {
	spec, err := loadSpec(s.install.cacheEntries)
	if err != nil {
		return nil, err
	}
	types := btf.NewCache()
	kernel, err := types.Kernel()
	if err != nil {
		return nil, fmt.Errorf("read the kernel's types: %w", err)
	}
	all := spec.Programs
	spec.Programs = map[string]*ebpf.ProgramSpec{}
	for _, h := range list {
		name, err := programFor(h, kernel)
		if errors.Is(err, btf.ErrNotFound) && h.optional {
			s.install.absent[h.target] = true
			continue
		} else if err != nil {
			return nil, fmt.Errorf("this kernel has no usable %s hook: %w", h.target, err)
		}
		program := all[name].Copy()
		program.Name, program.AttachTo = mapNamePrefix+h.program, h.target
		spec.Programs[h.pinName()] = program
	}
	shared := maps.Clone(s.install.maps)
	maps.Copy(shared, s.ledger.maps)
	return ebpf.NewCollectionWithOptions(spec.CollectionSpec, ebpf.CollectionOptions{MapReplacements: shared, Cache: types})
}

// programFor picks a hook's program. The arguments of the hooks on writes differ between kernels.
func programFor(h hook, kernel *btf.Spec) (string, error) {
	if h.program != writeProgram && !h.optional {
		return h.program, nil
	}
	var target *btf.Func
	if err := kernel.TypeByName("bpf_lsm_"+h.target, &target); err != nil || h.program != writeProgram {
		return h.program, err
	}
	if prototype, ok := target.Type.(*btf.FuncProto); ok {
		switch slices.IndexFunc(prototype.Params, func(p btf.FuncParam) bool { return p.Name == "dentry" }) {
		case 0:
			return bpf.CProgWriteArgument0, nil
		case 1:
			return bpf.CProgWriteArgument1, nil
		}
	}
	return "", errors.New("its arguments are not those that Lintel knows")
}

// detach removes every hook but these.
func (s *Sensor) detach(kept []hook) (err error) {
	in := s.install
	followed := in.has(bpf.CProgTaskFreed)
	for _, class := range []string{guardPrefix, trackPrefix} {
		var ids []link.ID
		for name, attached := range in.links {
			if !strings.HasPrefix(name, class) || slices.ContainsFunc(kept, func(h hook) bool { return h.pinName() == name }) {
				continue
			}
			s.view(func() { delete(in.links, name) })
			if pin := filepath.Join(in.dir, name); in.dir != "" && exists(pin) {
				err = errors.Join(err, os.Remove(pin))
			}
			ids = append(ids, closeLink(attached))
		}
		awaitLinks(ids)
	}
	// With nothing to remove them, these entries would come to stand for other processes.
	if followed && !in.has(bpf.CProgTaskFreed) {
		err = errors.Join(err, deleteIf(in.maps[bpf.CMapProcesses], func(uint64, *bpf.CProcess) bool { return true }))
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
