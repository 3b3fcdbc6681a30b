package sensor

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/host"
	"github.com/lintel/lintel/internal/plan"
)

const (
	// No exec accepts more, but a running process can point its environment at any amount of memory.
	maxEnvironmentBytes = 6 << 20
	// More of the arguments than any policy can match, and room for the variables that matter.
	keptBytes = 8 << 10
	// A chunk holds the texts of several processes, however long.
	textChunkBytes = 16 * keptBytes
	// unreadableText is the kernel side's UNREADABLE_TEXT. It gives no grants, and any confinement that might apply.
	unreadableText = math.MaxUint64
)

// textStore holds copies of running processes' strings, for the kernel side to read. That cannot wait for a page
// which is swapped out or being moved, as any of the heap's may be. So they are in maps, whose pages never are.
type textStore struct {
	exemption *exemption
	chunks    []mapping
	free      []byte
}

// add returns the copy's address.
func (t *textStore) add(text []byte) (uint64, error) {
	if len(text) > len(t.free) {
		size := max(len(text), textChunkBytes)
		array, err := newMap("texts", &ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: uint32(size), MaxEntries: 1, Flags: unix.BPF_F_MMAPABLE})
		if err != nil {
			return 0, err
		}
		defer array.Close()
		if t.free, err = mapMemory(array, 0, size, unix.PROT_READ|unix.PROT_WRITE); err != nil {
			return 0, err
		}
		t.chunks = append(t.chunks, t.free)
	}
	address := uint64(uintptr(unsafe.Pointer(&t.free[0])))
	t.free = t.free[copy(t.free, text):]
	return address, nil
}

func (t *textStore) close() {
	for _, chunk := range t.chunks {
		chunk.close()
	}
}

// read copies what matters of a process's arguments and environment, and points the adoption at the copy.
// It leaves the adoption as it is if the process has gone.
func (t *textStore) read(pid uint32, adoption *bpf.CAdoption) (err error) {
	args, argsErr := readOfProcess(t.exemption, pid, "cmdline", keptBytes)
	env, envErr := readOfProcess(t.exemption, pid, "environ", maxEnvironmentBytes)
	switch {
	case host.IsMissing(cmp.Or(argsErr, envErr)):
		return nil
	case argsErr != nil:
		adoption.Name, adoption.Args, adoption.Env, adoption.EnvEnd = unreadableText, unreadableText, unreadableText, unreadableText
		return nil
	}
	// A process that has written over its strings may have left the last without an end.
	text := slices.Concat(args, []byte{0})
	envStart := len(text)
	for variable := range strings.SplitSeq(string(env), "\x00") {
		if plan.LoadsCode(variable) || strings.HasPrefix(variable, plan.SearchPath) {
			text = append(append(text, variable...), 0)
		}
	}
	if envErr != nil || len(env) == maxEnvironmentBytes || len(text)-envStart > keptBytes {
		// No policy can list this variable, so the process gets no grants, and is still confined.
		text = append(slices.Clone(text[:envStart]), "LD_\x00"...)
	}
	envEnd := len(text)
	script, scriptArgs := scriptOf(pid, string(args))
	text = append(append(append(text, script...), 0), scriptArgs...)
	if adoption.Name, err = t.add(text); err != nil {
		return err
	}
	adoption.Args = adoption.Name + uint64(min(slices.Index(text, 0)+1, len(args)))
	// The added NUL is no argument, and passes for an empty variable.
	adoption.Env = adoption.Name + uint64(len(args))
	adoption.EnvEnd = adoption.Name + uint64(envEnd)
	adoption.Script = adoption.EnvEnd
	adoption.ScriptArgs = adoption.Script + uint64(len(script)+1)
	adoption.ScriptArgsEnd = adoption.Name + uint64(len(text))
	return nil
}

// scriptOf returns the absolute path of what an interpreter would take for its script, and the arguments after that.
func scriptOf(pid uint32, cmdline string) (script, args string) {
	_, args, _ = strings.Cut(cmdline, "\x00")
	for script = "-"; strings.HasPrefix(script, "-"); {
		script, args, _ = strings.Cut(args, "\x00")
	}
	if !filepath.IsAbs(script) {
		// A process that has gone has no script.
		cwd, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
		script = filepath.Join(cwd, script)
	}
	return filepath.Clean(script), args
}

// readOfProcess reads the start of a file in /proc, which a rule may cover. Only the open is exempt, since the process can stall a read.
func readOfProcess(exempt *exemption, pid uint32, name string, limit int64) (_ []byte, err error) {
	var file *os.File
	exempt.run(func() { file, err = os.Open(fmt.Sprintf("/proc/%d/%s", pid, name)) })
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}
