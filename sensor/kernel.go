package sensor

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/bpf"
)

// The kernel functions that the programs use where the kernel has them.
const (
	castFunction   = "bpf_rdonly_cast"
	digestFunction = "bpf_get_fsverity_digest"
	moveFunction   = "__d_move"
)

// kernel answers questions about the running kernel from its types. Its version says nothing, since vendors backport.
type kernel struct {
	*btf.Spec
	types *btf.Cache
}

func readKernel() (kernel, error) {
	types := btf.NewCache()
	spec, err := types.Kernel()
	if err != nil {
		return kernel{}, fmt.Errorf("read the kernel's types: %w", err)
	}
	return kernel{spec, types}, nil
}

func (k kernel) hasFunction(name string) bool {
	var function *btf.Func
	return !errors.Is(k.TypeByName(name, &function), btf.ErrNotFound)
}

func (k kernel) hasPointer(structName, field string) bool {
	candidates, _ := k.AnyTypesByName(structName)
	return slices.ContainsFunc(candidates, func(candidate btf.Type) bool {
		found, isStruct := candidate.(*btf.Struct)
		return isStruct && slices.ContainsFunc(found.Members, func(member btf.Member) bool {
			_, isPointer := btf.UnderlyingType(member.Type).(*btf.Pointer)
			return member.Name == field && isPointer
		})
	})
}

func (k kernel) inodesHoldDigests() bool { return k.hasPointer("inode", "i_verity_info") }

func (k kernel) mustBeAskedForDigests() bool {
	return !k.inodesHoldDigests() && k.hasFunction(digestFunction)
}

// needs reports whether a hook has a use on this kernel.
func (k kernel) needs(h hook) bool {
	switch h.program {
	case bpf.CProgFileRead:
		return k.mustBeAskedForDigests()
	case bpf.CProgLoaderChosen:
		return k.hasPointer("linux_binprm", "loader")
	}
	return !h.optional || k.hasFunction("bpf_lsm_"+h.target) || k.hasFunction(h.target)
}

// showsMoves reports whether directory moves can be followed. The function is static, so a compiler may have
// inlined it, or renamed it and left its type behind.
func (k kernel) showsMoves() (bool, error) {
	if !k.hasFunction(moveFunction) {
		return false, nil
	}
	trial, err := ebpf.NewCollectionWithOptions(&ebpf.CollectionSpec{Programs: map[string]*ebpf.ProgramSpec{"trial": {
		Type: ebpf.Tracing, AttachType: ebpf.AttachTraceFEntry, AttachTo: moveFunction, License: "Dual MIT/GPL",
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
	}}}, ebpf.CollectionOptions{Cache: k.types})
	if errors.Is(err, unix.ENOENT) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("find out whether directory moves can be followed: %w", err)
	}
	trial.Close()
	return true, nil
}

const withoutMoves = "this kernel has no " + moveFunction + " to follow directory moves by, so the cache is off: verdicts are the same, and opens cost more"
