package sensor

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// ErrRunning is returned when another sensor is using the same PinDir.
var ErrRunning = errors.New("another Lintel sensor is running; stop it first, or use \"lintel reload\" to change its policy")

// ErrNotPinned means that the policy is in force, but only for as long as this process lives.
var ErrNotPinned = errors.New("enforcement would end with this process")

var errClosed = errors.New("the sensor is closed")

// rejection is the verifier's refusal of a program.
type rejection struct {
	hook     hook
	verifier *ebpf.VerifierError
}

func (r rejection) Unwrap() error { return r.verifier }

// The lines that end a verifier's log say nothing of the cause.
var statistics = regexp.MustCompile(`^(processed \d+ insns|verification time|stack depth|subprog \d|$)`)

func (r rejection) Error() string {
	reason := r.verifier.Cause.Error()
	for _, line := range r.verifier.Log {
		// From Linux 7.3 the reason is followed by advice to the program's author.
		if strings.HasPrefix(line, "Verification failed:") {
			break
		}
		if !statistics.MatchString(line) {
			reason = strings.TrimSpace(line)
		}
	}
	return fmt.Sprintf(`this kernel's verifier rejects the program for %s: %s; please report that with the output of "lintel doctor --verifier-log"`,
		r.hook.target, reason)
}

// explain adds the likely fix to an error from the kernel.
func explain(err error) error {
	if errors.Is(err, unix.EPERM) && !errors.As(err, new(rejection)) {
		return fmt.Errorf("%w; run as root, and check that neither lockdown, a sandbox nor a Lintel policy (harden.bpf, lock_key) refuses BPF to this program", err)
	}
	return err
}

func explainAttach(err error) error {
	// The kernel's own ENOTSUPP, which was not meant to reach user space.
	const unsupported = unix.Errno(524)
	if errors.Is(err, unsupported) || errors.Is(err, ebpf.ErrNotSupported) {
		return fmt.Errorf("this kernel lacks BPF trampolines (%w); boot one with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS, which arm64 has from Linux 6.4", err)
	}
	return err
}
