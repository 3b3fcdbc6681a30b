package kernel

import (
	"syscall"
	"testing"

	"github.com/lintel/lintel/test/internal/rig"
)

// This is here, and not in test/lifecycle, so that "make test" sees the real command work without a second boot.
func TestAStartAReloadAndAKill(t *testing.T) {
	w := newWorldWith(t, nil)
	w.files("$D/keys/key", "$D/notes/note")
	w.programs("$D/bin/reader", "$D/bin/other")
	const keys = "version: 1\nrules:\n  keys: {files: [$D/keys], read: [$D/bin/reader]}\n"
	w.write("$D/policy.yaml", keys)
	flags := w.expand("--policy $D/policy.yaml --state-dir $D/state --watch=false")

	running := rig.Run(t, flags)
	reader, other := w.start("$D/bin/reader"), w.start("$D/bin/other")
	reader.want(allowed, "read $D/keys/key")
	other.want(refused, "read $D/keys/key")
	other.want(allowed, "read $D/notes/note")
	running.Prints(w.expand(`"file.path":"$D/keys/key"`))

	w.write("$D/policy.yaml", keys+"  notes: {files: [$D/notes]}\n")
	rig.Shell(t, "lintel reload", "is in force")
	other.want(refused, "list $D/notes")

	t.Log("enforcement outlives a kill, and the next sensor records what happened meanwhile")
	running.Signal(syscall.SIGKILL).Exits(-1)
	reader.want(allowed, "read $D/keys/key")
	other.want(refused, "read $D/keys/key", "read $D/notes/note")
	running = rig.Run(t, flags)
	running.Prints(w.expand(`"file.path":"$D/notes/note"`))

	running.Signal(syscall.SIGTERM).Exits(0)
	other.want(allowed, "read $D/keys/key", "read $D/notes/note")
}
