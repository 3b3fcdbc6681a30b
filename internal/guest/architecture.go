package guest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/lintel/lintel/internal/toolcache"
)

// architecture is a kind of guest machine. Go and Debian agree on its name.
type architecture struct {
	name string
	qemu string
	// kernelArgs name the console, and keep a busy host from upsetting the clock.
	kernelArgs string
	board      string
	// cpu is the model to emulate: most of "max" is slower to emulate than to do without.
	// RDRAND seeds the kernel at once.
	cpu string
	// misemulated turns off what QEMU 7.2 gets wrong: cmpxchg16b can leave rubbish in the flags, which crashes
	// the kernel if an interrupt follows. Benchmarks keep it, to count what a real CPU runs.
	misemulated string
	kernels     []string
}

var architectures = map[string]architecture{
	"amd64": {"amd64", "qemu-system-x86_64", "console=ttyS0 no_timer_check tsc=reliable", "pc", "Nehalem,+rdrand", ",-cx16", []string{"6.1", "6.12"}},
	"arm64": {"arm64", "qemu-system-aarch64", "console=ttyAMA0", "virt", "neoverse-n1", "", []string{"6.12"}},
}

// chosenArchitecture is amd64, or the one in GUEST_ARCH.
func chosenArchitecture() (architecture, error) {
	name := cmp.Or(os.Getenv("GUEST_ARCH"), "amd64")
	arch, known := architectures[name]
	if !known {
		return architectures["amd64"], fmt.Errorf("GUEST_ARCH is %q, but must be amd64 or arm64", name)
	}
	return arch, nil
}

func (a architecture) native() bool { return a.name == runtime.GOARCH }

// binaries is where a checkout keeps what it built for such a guest.
func (a architecture) binaries(checkout string) string {
	return filepath.Join(checkout, "build/guest", a.name)
}

// aptCommand returns a command in which apt sees this architecture's packages.
// A foreign one gets package lists of its own, so that the host's apt stays as it is.
func (a architecture) aptCommand(name string, arguments ...string) (*exec.Cmd, error) {
	command := exec.Command(name, arguments...)
	if a.native() {
		return command, nil
	}
	dir, err := toolcache.Dir("apt-"+a.name, func(dir string) error {
		progress("fetching the package lists for %s", a.name)
		update := exec.Command("sh", "-ec", `mkdir -p "$0/lists/partial"; apt-get update -o APT::Update::Error-Mode=any`, dir)
		if err := a.useLists(update, dir); err != nil {
			return err
		}
		return toolcache.Run(update)
	})
	if err != nil {
		return nil, err
	}
	return command, a.useLists(command, dir)
}

func (a architecture) useLists(command *exec.Cmd, dir string) error {
	const settings = `APT::Architecture %[1]q; APT::Architectures {%[1]q;}; Dir::State::lists %[2]q;
		Dir::State::status "/dev/null"; Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache "";`
	path := filepath.Join(dir, "apt.conf")
	command.Env = append(os.Environ(), "APT_CONFIG="+path)
	return writeFile(path, fmt.Appendf(nil, settings, a.name, filepath.Join(dir, "lists")))
}
