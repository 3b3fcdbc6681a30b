package guest

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/lintel/lintel/internal/testutil/debian"
)

// series is a line of kernels, and the Debian suite that has it.
type series struct{ name, suite string }

// supported lists the kernels that Lintel is tested on, the oldest first.
var supported = []series{
	{"6.1", "bookworm"},
	{"6.12", "trixie"},
	{"6.16", "trixie-backports"},
	{"6.17", "trixie-backports"},
	{"6.18", "trixie-backports"},
	{"6.19", "trixie-backports"},
	{"7.0", "trixie-backports"},
	{"7.1", "trixie-backports"},
	{"7.2", "trixie-backports"},
	{"7.3", "trixie-backports"},
}

// TooOld is a kernel that lacks features which Lintel needs.
const TooOld = "5.10"

// usual is the kernel of Debian's stable release.
const usual = "6.12"

func findSeries(name string) (series, bool) {
	known := append([]series{{TooOld, "bullseye"}}, supported...)
	if i := slices.IndexFunc(known, func(s series) bool { return s.name == name }); i >= 0 {
		return known[i], true
	}
	return series{}, false
}

// Available leaves out, and says so, the kernels that Debian has withdrawn and that are not in the cache.
// Any other trouble is left for Start to report.
func Available(kernels ...string) []string {
	arch, _ := chosenArchitecture()
	return slices.DeleteFunc(slices.Clone(kernels), func(name string) bool {
		s, known := findSeries(name)
		if !known || s.cached(arch) {
			return false
		}
		_, err := arch.suite(s.suite).KernelPackages(name)
		withdrawn := errors.Is(err, debian.ErrWithdrawn)
		if withdrawn {
			progress("NOT TESTED on Linux %s: %v", name, err)
		}
		return withdrawn
	})
}

// Kernels lists those of the named kernels that are available, or else the ones in GUEST_KERNEL, separated by commas.
// There, "stable" is the kernel of Debian's stable release.
func Kernels(names ...string) []string {
	chosen := os.Getenv("GUEST_KERNEL")
	if chosen == "" {
		return Available(names...)
	}
	kernels := strings.Split(chosen, ",")
	if i := slices.Index(kernels, "stable"); i >= 0 {
		kernels[i] = usual
	}
	return kernels
}

// EveryKernel is Kernels for all that Lintel supports.
var EveryKernel = sync.OnceValue(func() []string {
	arch, _ := chosenArchitecture()
	var names []string
	for _, s := range supported {
		if !slices.Contains(arch.unsupported, s.name) {
			names = append(names, s.name)
		}
	}
	return Kernels(names...)
})

// OldestAndNewest returns the two ends of EveryKernel. With SOAK or GUEST_KERNEL set, it returns all of it.
func OldestAndNewest() []string {
	if Soak() || os.Getenv("GUEST_KERNEL") != "" {
		return EveryKernel()
	}
	return ends(EveryKernel())
}

// UsualKernels is for work that hardly depends on the kernel: one, to which SOAK adds the oldest and the newest.
func UsualKernels() []string {
	if !Soak() {
		if kernels := Kernels(usual); len(kernels) > 0 {
			return kernels
		}
		return EveryKernel()[:min(len(EveryKernel()), 1)]
	}
	all := EveryKernel()
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return name != usual && !slices.Contains(ends(all), name) })
}

func ends(kernels []string) []string {
	if len(kernels) <= 2 {
		return kernels
	}
	return []string{kernels[0], kernels[len(kernels)-1]}
}
