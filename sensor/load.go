package sensor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sync/errgroup"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/kind"
)

// mostLoadsAtOnce bounds the memory that the verifier takes.
const mostLoadsAtOnce = 4

// loader fits programs to the running kernel, and has it verify them.
type loader struct {
	kernel kernel
	spec   spec
	maps   mapSet
}

// newLoader takes over what Open has read, if it is the first.
func (s *Sensor) newLoader() (_ *loader, err error) {
	l := s.firstLoader
	if s.firstLoader = nil; l == nil {
		l = new(loader)
		if l.kernel, err = readKernel(); err != nil {
			return nil, err
		}
		if l.spec, err = l.kernel.loadSpec(s.install.cacheEntries); err != nil {
			return nil, err
		}
	}
	l.maps = maps.Clone(s.install.maps)
	maps.Copy(l.maps, s.ledger.maps)
	return l, nil
}

// programFor returns a hook's program, as this kernel can take it.
func (l *loader) programFor(h hook) (*ebpf.ProgramSpec, error) {
	name := h.program
	if name == kind.WriteProgram {
		var err error
		if name, err = l.writeProgramFor(h.target); err != nil {
			return nil, fmt.Errorf("this kernel has no usable %s hook: %w", h.target, err)
		}
	}
	program := l.spec.Programs[name].Copy()
	program.Name, program.AttachTo = mapNamePrefix+h.program, h.target
	if program.Type == ebpf.CGroupSockAddr {
		program.AttachTo = ""
	}
	if !l.kernel.mustBeAskedForDigests() {
		dropUses(program.Instructions, digestFunction)
	}
	return program, nil
}

// The arguments of the hooks on writes differ between kernels.
func (l *loader) writeProgramFor(hookName string) (string, error) {
	var target *btf.Func
	if err := l.kernel.TypeByName("bpf_lsm_"+hookName, &target); err != nil {
		return "", err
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

// verified is a hook's program, which the kernel has accepted.
type verified struct {
	*ebpf.Program
	place ebpf.AttachType
}

// loadAll has several CPUs share the verifier's work, which is most of a start. The caller closes the programs, after an error too.
func (l *loader) loadAll(hooks []hook) ([]verified, error) {
	programs := make([]verified, len(hooks))
	loads, failed := errgroup.WithContext(context.Background())
	loads.SetLimit(min(runtime.GOMAXPROCS(0), mostLoadsAtOnce))
	for i, h := range hooks {
		loads.Go(func() error {
			if failed.Err() != nil {
				return nil
			}
			spec, err := l.programFor(h)
			if err == nil {
				programs[i].place = spec.AttachType
				programs[i].Program, err = l.load(h, spec, 0)
			}
			return err
		})
	}
	return programs, loads.Wait()
}

func (l *loader) load(h hook, program *ebpf.ProgramSpec, level ebpf.LogLevel) (*ebpf.Program, error) {
	only, deed := *l.spec.CollectionSpec, *l.spec.Variables[bpf.CVarHookDeed]
	// Other loads share the spec.
	only.Variables, deed.Value = maps.Clone(only.Variables), nil
	only.Variables[bpf.CVarHookDeed] = &deed
	if err := deed.Set(uint32(hookDeeds[h.target])); err != nil {
		return nil, err
	}
	only.Programs = map[string]*ebpf.ProgramSpec{h.program: program}
	loaded, err := ebpf.NewCollectionWithOptions(&only, ebpf.CollectionOptions{
		MapReplacements: l.maps, Cache: l.kernel.types, Programs: ebpf.ProgramOptions{LogLevel: level},
	})
	if verifier, ok := errors.AsType[*ebpf.VerifierError](err); ok && len(verifier.Log) > 0 {
		return nil, rejection{h, verifier}
	} else if err != nil {
		return nil, err
	}
	defer loaded.Close()
	return loaded.DetachProgram(h.program), nil
}

// dropUses makes a weak kernel function's address 0, which leaves its calls unreachable, and takes those out.
// The library would do the same, but only after searching the types of every module once for each use.
func dropUses(instructions asm.Instructions, function string) {
	for i := range instructions {
		use := &instructions[i]
		if use.Reference() != function {
			continue
		}
		zero := asm.LoadImm(use.Dst, 0, asm.DWord)
		if use.IsKfuncCall() {
			zero = asm.Mov.Imm(asm.R0, 0)
		}
		if source := use.Source(); source != nil {
			zero = zero.WithSource(source)
		}
		if started := btf.FuncMetadata(use); started != nil {
			zero = btf.WithFuncMetadata(zero.WithSymbol(use.Symbol()), started)
		}
		*use = zero
	}
}
