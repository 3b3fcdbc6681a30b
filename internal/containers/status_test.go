package containers

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lintel/lintel/sensor"
)

func (n *node) touch(path string) {
	path = filepath.Join(n.options.HostRoot, path)
	n.check(os.MkdirAll(filepath.Dir(path), 0o700))
	n.check(os.WriteFile(path, nil, 0o600))
}

func TestStatusSaysWhatCannotMatch(t *testing.T) {
	n := newNode(t)
	tracker, _ := n.follow("rules: {pods: {container: {namespace: ml}, files: /a}, web: {container: {name: web}, files: /b}}", nil)
	want := func(parts ...string) {
		t.Helper()
		got := tracker.Status().Warnings
		for i, part := range parts {
			if len(got) != len(parts) || !strings.Contains(got[i], part) {
				t.Fatalf("got %q, want %q", got, parts)
			}
		}
	}
	n.touch("/usr/bin/podman")
	want(`rule "pods" can match no container of podman`)
	n.options.Wait = 0
	tracker, _ = n.follow("rules: {web: {container: {name: web}, files: /b}}", nil)
	want("starts WITHOUT its rules")
}

// listenInSilence takes connections, counts them, and never answers.
func (n *node) listenInSilence(socket string) *atomic.Int32 {
	n.check(os.MkdirAll(filepath.Join(n.options.HostRoot, filepath.Dir(socket)), 0o700))
	listener, err := net.Listen("unix", filepath.Join(n.options.HostRoot, socket))
	n.check(err)
	n.Cleanup(func() { _ = listener.Close() })
	var count atomic.Int32
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			count.Add(1)
			defer conn.Close()
		}
	}()
	return &count
}

func TestRecordsWaitOnlyOnceForEnginesThatHang(t *testing.T) {
	n := newNode(t)
	n.options.CRISocket = ""
	tracker, _ := n.follow("rules: {}", nil)
	viaDocker, viaCRI := n.listenInSilence("/run/docker.sock"), n.listenInSilence("/run/containerd/containerd.sock")
	problem := func() string { return fmt.Sprint(tracker.Status().Engines) }
	n.await("Docker's socket has been seen", func() bool { return strings.Contains(problem(), "not running") })
	if viaDocker.Load() != 0 {
		t.Error("a connection would have started Docker")
	}
	n.touch("/run/docker.pid")
	n.await("Docker has been called", func() bool { return viaDocker.Load() > 0 })
	const records = 1000
	for i := range records {
		tracker.Describe(&sensor.Workload{ID: strconv.Itoa(i)})
	}
	// The tracker's own tries are some seconds apart.
	if calls := viaDocker.Load() + viaCRI.Load(); viaCRI.Load() == 0 || calls > records/10 || !strings.Contains(problem(), "has not answered") {
		t.Errorf("after %d connections the engines are %s", calls, problem())
	}
}
