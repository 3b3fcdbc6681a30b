package guest

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/testutil/guest/wire"
	"github.com/lintel/lintel/internal/testutil/toolcache"
)

// Inside reports whether this process runs in a guest.
func Inside() bool {
	_, err := os.Stat(wire.Marker)
	return err == nil
}

// Soak reports whether SOAK asks for the full-size runs.
func Soak() bool { return os.Getenv("SOAK") != "" }

// SkipUnlessSoak keeps a long test for the full-size runs.
func SkipUnlessSoak(t *testing.T) {
	t.Helper()
	if !Soak() {
		t.Skip(`"make soak" runs this`)
	}
}

// SkipWithoutModules is for a test in the guest that needs a filesystem or a driver which is not built in.
// Debian withdraws a kernel's modules sooner than its image.
func SkipWithoutModules(t *testing.T) {
	t.Helper()
	if _, err := os.Stat("/usr/lib/modules"); err != nil {
		t.Skip("this kernel came without its modules")
	}
}

// Main is a package's TestMain. On the host it runs the test binary in a guest, and exits.
// In the guest it runs the tests, with the package's testdata in their working directory.
func Main(m *testing.M, options Options) { MainOn(m, UsualKernels, ".", options) }

// MainOn is Main for tests that run on each of several kernels. Those after the first run only the tests that match
// again, unless SOAK, GUEST_KERNEL or -run is given.
func MainOn(m *testing.M, list func() []string, again string, options Options) {
	if Inside() {
		os.Exit(m.Run())
	}
	kernels := list()
	if len(kernels) == 0 {
		progress("%v", errNoKernel)
		os.Exit(1)
	}
	status := 0
	for i, kernel := range kernels {
		options.Kernel = kernel
		flags := slices.DeleteFunc(slices.Clone(os.Args[1:]), namesHostFile)
		if i > 0 && !Soak() && os.Getenv("GUEST_KERNEL") == "" {
			// A later flag overrides this one.
			flags = slices.Insert(flags, 0, "-test.run="+again)
		}
		err := runTests(options, flags)
		if isStaleBreakpoint(err) {
			progress("the emulator ran a breakpoint that the kernel had removed, so the tests start again: %v", err)
			err = runTests(options, flags)
		}
		if err != nil {
			progress("FAIL on Linux %s: %v", options.Kernel, err)
			status = 1
		}
	}
	os.Exit(status)
}

// Attaching a hook puts an int3 in the kernel's code for a moment. On a busy host, an emulated CPU
// has been seen to trap on one that was no longer there. A freed program is all int3, and running that is a real fault.
func isStaleBreakpoint(err error) bool {
	return err != nil && strings.Contains(err.Error(), "int3: 0000 [#1]") && !strings.Contains(err.Error(), "cc <cc> cc")
}

func runTests(options Options, flags []string) error {
	checkout, err := toolcache.Checkout()
	if err != nil {
		return err
	}
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	binary, err := staticTestBinary(checkout, here)
	if err != nil {
		return err
	}
	dir := filepath.Join("/src", strings.TrimPrefix(here, checkout))
	program := filepath.Join(dir, filepath.Base(here)+".test")
	files := map[string]string{program: binary}
	if _, err := os.Stat("testdata"); err == nil {
		files[filepath.Join(dir, "testdata")] = filepath.Join(here, "testdata")
	}
	maps.Copy(files, options.Files)
	options.Files = files

	g, err := Start(context.Background(), options)
	if err != nil {
		return err
	}
	defer g.Close()
	progress("testing on Linux %s", options.Kernel)
	command := g.Command(context.Background(), program, flags...)
	command.Dir, command.Stdout, command.Stderr = dir, os.Stdout, os.Stderr
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return !strings.HasPrefix(variable, "SOAK=") && !strings.HasPrefix(variable, "GUEST_")
	})
	err = command.Run()
	if _, exited := errors.AsType[*ExitError](err); exited && g.Console() != "" {
		return fmt.Errorf("%w; the console said:\n%s", err, g.Console())
	}
	return err
}

func namesHostFile(flag string) bool {
	name, _, _ := strings.Cut(flag, "=")
	return slices.Contains([]string{"-test.testlogfile", "-test.gocoverdir", "-test.coverprofile", "-test.outputdir"}, name)
}

// staticTestBinary returns this binary, or builds it again if it is for another architecture,
// or cgo has linked it to the host's C library.
func staticTestBinary(checkout, dir string) (string, error) {
	arch, err := chosenArchitecture()
	if err != nil {
		return "", err
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	file, err := elf.Open(self)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if arch.native() && file.Section(".interp") == nil {
		return self, nil
	}
	static := filepath.Join(arch.binaries(checkout), filepath.Base(self))
	return static, toolcache.Build(dir, arch.name, "test", "-c", "-vet=off", "-ldflags=-w", "-o", static)
}
