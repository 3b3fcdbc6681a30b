package sensor

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/lintel/lintel/internal/bpf"
)

// castFunction is the kernel function that the programs use where there is one, which is from Linux 6.2.
const castFunction = "bpf_rdonly_cast"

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
	var cast *btf.Func
	lacksCast := errors.Is(kernel.TypeByName(castFunction, &cast), btf.ErrNotFound)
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
		if lacksCast {
			dropUses(program.Instructions, castFunction)
		}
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
