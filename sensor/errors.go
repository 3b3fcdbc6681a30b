package sensor

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// ErrRunning is returned when another sensor is using the same PinDir.
var ErrRunning = errors.New("another Lintel sensor is running; stop it first, or use \"lintel reload\" to change its policy")

var errClosed = errors.New("the sensor is closed")

// explain adds the likely fix to an error from the kernel.
func explain(err error) error {
	var verifier *ebpf.VerifierError
	switch {
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("%w; run as root, and check that neither lockdown, a sandbox nor a Lintel policy (harden.bpf, lock_key) refuses BPF to this program", err)
	case errors.As(err, &verifier):
		return fmt.Errorf("%w; this kernel does not accept one of Lintel's programs, so please report that with the output of \"uname -r\"", err)
	}
	return err
}
