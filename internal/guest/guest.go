// Package guest runs tests, the demo and the benchmarks on a real kernel in QEMU.
//
// A guest has an ext4 root with fs-verity, BusyBox, a loopback interface and no network card.
package guest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/hashicorp/yamux"

	"github.com/lintel/lintel/internal/guest/wire"
	"github.com/lintel/lintel/internal/toolcache"
)

// Options describe a guest. The zero value is a usable one.
type Options struct {
	// Kernel is "6.1", "6.12" or the path of a kernel image. Left empty, Start takes the last of Kernels,
	// and Main takes each in turn.
	Kernel     string
	KernelArgs []string
	// MemoryMiB is 2048 unless set.
	MemoryMiB int
	// CountInstructions makes one nanosecond of the guest's clock one instruction, on one CPU.
	CountInstructions bool
	// Binaries are Go packages, such as "./cmd/lintel", to build into /usr/local/bin.
	Binaries []string
	// Files maps paths in the guest to files or directories on the host. Relative ones start at the checkout's root.
	Files map[string]string
	// Packages are Debian packages to unpack with all they depend on. Their maintainer scripts do not run.
	Packages []string
	// Systemd boots systemd as process 1.
	Systemd bool
	// HostPorts are TCP ports on the host's loopback that appear on the guest's.
	HostPorts []int
}

// Guest is a running virtual machine.
type Guest struct {
	machine *machine
	session *yamux.Session

	mutex     sync.Mutex
	hostPorts []int
	listeners []net.Listener
}

// Start boots a guest. The context bounds only the boot.
func Start(ctx context.Context, options Options) (_ *Guest, err error) {
	arch, err := chosenArchitecture()
	if err != nil {
		return nil, err
	}
	if err := checkTools(arch); err != nil {
		return nil, err
	}
	if options.Kernel == "" {
		kernels := Kernels()
		options.Kernel = kernels[len(kernels)-1]
	}
	kernel, err := findKernel(arch, options.Kernel)
	if err != nil {
		return nil, err
	}
	cache, err := toolcache.Root()
	if err != nil {
		return nil, err
	}
	g := &Guest{}
	// In the cache, so that the image's files can be hard links.
	dir, err := os.MkdirTemp(cache, "run-")
	if err != nil {
		return nil, err
	}
	// QEMU holds its files open, so nothing stays behind even if this process is killed.
	defer os.RemoveAll(dir)
	disk := filepath.Join(dir, "disk")
	if err := buildImage(arch, disk, kernel, options); err != nil {
		return nil, err
	}
	if g.machine, err = boot(ctx, arch, kernel.image, disk, options); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			g.Close()
		}
	}()
	if g.session, err = yamux.Client(g.machine.port, wire.Config()); err != nil {
		return nil, err
	}
	go func() { _ = wire.Serve(g.session, g.dialHost) }()
	for _, port := range options.HostPorts {
		if err := g.ShareHostPort(port); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// ShareHostPort makes a TCP port on the host's loopback appear on the guest's.
// While nothing listens on the host, a connection is accepted and closed at once.
func (g *Guest) ShareHostPort(port int) error {
	g.mutex.Lock()
	g.hostPorts = append(g.hostPorts, port)
	g.mutex.Unlock()
	stream, _, err := g.open(wire.Request{Listen: port})
	if err != nil {
		return fmt.Errorf("share port %d with the guest: %w", port, err)
	}
	return stream.Close()
}

func (g *Guest) open(request wire.Request) (*wire.Stream, wire.Reply, error) {
	stream, reply, err := wire.Open(g.session, request)
	if _, refused := errors.AsType[wire.RefusedError](err); err != nil && !refused {
		err = g.machine.stoppedError(err)
	}
	return stream, reply, err
}

func (g *Guest) dialHost(stream *wire.Stream, request wire.Request) error {
	g.mutex.Lock()
	shared := slices.Contains(g.hostPorts, request.Dial)
	g.mutex.Unlock()
	if !shared {
		return errors.New("the port is not shared")
	}
	return wire.Dial(stream, request.Dial)
}

// Expose returns an address on the host's loopback that leads to a TCP port on the guest's.
func (g *Guest) Expose(port int) (string, error) {
	listener, err := net.Listen("tcp", wire.Loopback(0))
	if err != nil {
		return "", err
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.listeners = append(g.listeners, listener)
	go wire.Tunnel(listener, g.session, port)
	return listener.Addr().String(), nil
}

// Console returns what the kernel and QEMU have printed.
func (g *Guest) Console() string { return g.machine.console.String() }

// Close turns the guest off and discards its disk.
func (g *Guest) Close() {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	for _, listener := range g.listeners {
		_ = listener.Close()
	}
	g.machine.stop()
}
