// Package kernel tests the kernel side's verdicts, in a guest on the oldest kernel. A few run on the newest too,
// and in "make test" on the kernel of Debian's stable release.
package kernel

import (
	"testing"

	"github.com/lintel/lintel/internal/testutil/guest"
)

// differBetweenKernels matches the tests of what docs/architecture.md lists under that name.
const differBetweenKernels = "^Test(Binfmt|Verity|Containment|EveryOperation|ANewMountIsJudged|OpeningWithCreate|Overlay|AResolversProbe|ANameIsCovered|AMissBeneath)"

func TestMain(m *testing.M) {
	guest.MainOn(m, guest.OldestAndNewest, differBetweenKernels, guest.Options{
		KernelArgs: []string{"preempt=full"},
		Binaries:   []string{"./test/kernel/actor", "./cmd/lintel"},
		Packages:   []string{"bash", "coreutils", "python3-minimal", "dpkg", "xfsprogs", "btrfs-progs", "procps", "ncurses-base"},
	})
}

// scale picks between the size that CI can afford and the full one.
func scale(quick, soak int) int {
	if guest.Soak() {
		return soak
	}
	return quick
}
