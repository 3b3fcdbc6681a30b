package containers

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/containerd/nri/pkg/adaptation"
	"github.com/containerd/nri/pkg/api"

	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/internal/status"
	"github.com/lintel/lintel/sensor"
)

var pod = &api.PodSandbox{Id: "sandbox", Name: "server-0", Namespace: "ml", Labels: map[string]string{"app": "llm"}}

// serveNRI runs the library that containerd and CRI-O embed. The socket is reached as on a host, through
// an absolute symlink that means something else outside the node's root.
func (n *node) serveNRI(runtime string, running ...*api.Container) *adaptation.Adaptation {
	root := n.options.HostRoot
	n.check(os.Mkdir(filepath.Join(root, "var"), 0o700))
	n.check(os.Symlink("/run", filepath.Join(root, "var/run")))
	n.options.NRISocket = "/var/run/lintel-test/nri.sock"
	adaptation.SetPluginRequestTimeout(time.Minute)
	adaptation.SetPluginRegistrationTimeout(time.Minute)
	server, err := adaptation.New(runtime, "1.35.0",
		func(ctx context.Context, synchronize adaptation.SyncCB) error {
			_, err := synchronize(ctx, []*api.PodSandbox{pod}, running)
			return err
		},
		func(context.Context, []*api.ContainerUpdate) ([]*api.ContainerUpdate, error) { return nil, nil },
		adaptation.WithSocketPath(filepath.Join(root, "run/lintel-test/nri.sock")), adaptation.WithPluginPath(filepath.Join(root, "none")))
	n.check(err)
	n.check(server.Start())
	n.Cleanup(server.Stop)
	return server
}

// asCRIO describes a container as CRI-O 1.35 does, with no pid.
func (n *node) asCRIO(name string, state api.ContainerState) (*api.Container, int) {
	own := strings.TrimPrefix(n.cgroup, filepath.Join(n.options.HostRoot, "sys/fs/cgroup"))
	inScope := *n
	inScope.cgroup = filepath.Join(n.options.HostRoot, "sys/fs/cgroup/kubepods.slice/kubepods-pod1.slice/crio-id-"+name+".scope/container", own)
	n.check(os.MkdirAll(inScope.cgroup, 0o700))
	a := inScope.launch(name)
	return &api.Container{
		Id: a.ID, PodSandboxId: pod.GetId(), Name: name, State: state,
		Annotations: map[string]string{"io.kubernetes.cri-o.Image": "example.test/app:1"},
		Linux:       &api.LinuxContainer{CgroupsPath: "kubepods-pod1.slice:crio:" + a.ID},
	}, a.PID
}

func start(t *testing.T, server *adaptation.Adaptation, c *api.Container) error {
	defer server.BlockPluginSync().Unblock()
	return server.StartContainer(t.Context(), &api.StartContainerRequest{Pod: pod, Container: c})
}

func TestCRIO(t *testing.T) {
	n := newNode(t)
	old, _ := n.asCRIO("old", api.ContainerState_CONTAINER_RUNNING)
	server := n.serveNRI(crio, old)
	tracker, inForce := n.follow("rules: {r: {container: {namespace: ml, image: 'example.test/app:*'}, files: /models}}", Unheld{"id-doomed": {{Message: "it is on proc"}}})

	web, webPID := n.asCRIO("web", api.ContainerState_CONTAINER_CREATED)
	n.check(start(t, server, web))
	if got := inForce(); len(got) != 2 || got[0].Name != "old" || got[1].Name != "web" || got[0].Cgroup == got[1].Cgroup {
		t.Errorf("in force at the start: %+v", got)
	}
	workload := sensor.Workload{ID: "id-web"}
	if tracker.Describe(&workload); workload.Image != "example.test/app:1" || workload.Pod != "server-0" {
		t.Errorf("it is described as %+v", workload)
	}
	want := status.Containers{
		Engines:   []status.Engine{{Name: crio, Via: []string{"hold", "NRI"}, Running: 2}},
		Selectors: []status.Selector{{Rule: "r", Matches: 2, Late: 1}},
	}
	if got := tracker.Status(); !reflect.DeepEqual(got, want) {
		t.Errorf("the status is %+v", got)
	}

	doomed, doomedPID := n.asCRIO("doomed", api.ContainerState_CONTAINER_CREATED)
	if err := start(t, server, doomed); !strings.Contains(fmt.Sprint(err), "it is on proc") {
		t.Errorf("the runtime got %v", err)
	}
	var end syscall.WaitStatus
	n.await("the refused container has ended", func() bool {
		pid, _ := syscall.Wait4(doomedPID, &end, syscall.WNOHANG, nil)
		return pid == doomedPID
	})
	if other, _ := syscall.Wait4(webPID, nil, syscall.WNOHANG, nil); end.Signal() != syscall.SIGKILL || other != 0 {
		t.Errorf("it ended with %v, and waiting for the other gave %d", end, other)
	}
}

func TestCRIOsImageIsANameWhereItHasOne(t *testing.T) {
	for asked, want := range map[string]string{"app:1": "app:1", strings.Repeat("ab", 32): "example.test/app:1", "": "example.test/app:1"} {
		var a Announcement
		a.Image, a.ImageAliases = imageOf(map[string]string{"io.kubernetes.cri-o.Image": asked, "io.kubernetes.cri-o.ImageName": "example.test/app:1"}, "")
		if a.Image != want || !(&spec.Selector{Image: "example.test/app:1"}).Matches(a.container()) {
			t.Errorf("asked for %q: %+v", asked, a)
		}
	}
}

func TestNRIAddsToWhatTheHookHasSaid(t *testing.T) {
	n := newNode(t)
	server := n.serveNRI(containerd)
	_, inForce := n.follow("rules: {r: {container: {labels: {app: llm, note: a}}, files: /models}}", nil)
	a := n.launch("web")
	a.Name, a.Labels = a.ID, map[string]string{"note": "a"}
	n.check(announce(n.options.RunDir, a))
	n.check(start(t, server, &api.Container{Id: a.ID, PodSandboxId: pod.GetId(), Name: "web", Pid: uint32(a.PID)}))
	if got := inForce(); len(got) != 1 || got[0].Name != "web" || got[0].Labels["app"] != "llm" || got[0].Labels["note"] != "a" {
		t.Errorf("in force at the start: %+v", got)
	}
}
