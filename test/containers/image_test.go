package containers_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lintel/lintel/internal/testutil/guest"
	"github.com/lintel/lintel/test/internal/node"
	"github.com/lintel/lintel/test/internal/rig"
)

// leastCapabilities are those that the chart and the manual give.
var leastCapabilities = []string{"SYS_ADMIN", "SYS_PTRACE", "DAC_READ_SEARCH", "KILL"}

const (
	userKey      = "/home/user/.ssh/key"
	cannotSearch = "cannot be searched"
	cannotHold   = "give the sensor CAP_KILL"
)

// runImage reports why the sensor's image, with these capabilities, does not do its whole job.
func runImage(t *testing.T, p *pod, selected *pod, capabilities []string) error {
	policy := weightsPolicy + "  keys: {files: [/home/*/.ssh/k*], read: [/opt/cat]}\n"
	c := p.create(&cri.ContainerConfig{
		Image: &cri.ImageSpec{Image: node.SensorImage},
		Envs:  []*cri.KeyValue{{Key: "LINTEL_POLICY_INLINE", Value: []byte(policy)}},
		Mounts: []*cri.Mount{
			{HostPath: "/", ContainerPath: "/host", Readonly: true, Propagation: cri.MountPropagation_PROPAGATION_HOST_TO_CONTAINER},
			{HostPath: "/sys/fs/bpf", ContainerPath: "/sys/fs/bpf"},
		},
		Linux: &cri.LinuxContainerConfig{SecurityContext: &cri.LinuxContainerSecurityContext{
			Capabilities: &cri.Capability{DropCapabilities: []string{"ALL"}, AddCapabilities: capabilities},
			Seccomp:      &cri.SecurityProfile{ProfileType: cri.SecurityProfile_RuntimeDefault},
		}},
	}).start()
	defer func() { must(runtime.StopContainer(ctx, &cri.StopContainerRequest{ContainerId: c.id, Timeout: 120})) }()
	waitForOutput := func(text string) {
		eventually(t, func() error {
			if !strings.Contains(c.output(), text) && !c.exited() {
				return fmt.Errorf("no %q in: %s", text, c.output())
			}
			return nil
		})
	}
	if waitForOutput("msg=ready"); c.exited() {
		return fmt.Errorf("it did not start: %s", c.output())
	}
	if _, err := os.ReadFile(userKey); !errors.Is(err, syscall.EACCES) {
		return fmt.Errorf("a host file is not protected: %s", c.output())
	}
	waitForOutput(`"file.path":"` + userKey + `"`)
	rig.Shell(t, "/opt/cat "+userKey)
	reader := selected.create(&cri.ContainerConfig{Command: []string{"cat", "/models/weights"}})
	if _, err := runtime.StartContainer(ctx, &cri.StartContainerRequest{ContainerId: reader.id}); err != nil {
		return err
	}
	reader.wantExit(1)
	waitForOutput(`"k8s.container.name":"` + reader.name + `"`)
	status := must(runtime.ExecSync(ctx, &cri.ExecSyncRequest{ContainerId: c.id, Cmd: []string{"/usr/bin/lintel", "status"}}))
	if text := string(status.GetStdout()); !strings.Contains(text, "enforcing") || strings.Contains(text, cannotSearch) || strings.Contains(text, cannotHold) {
		return fmt.Errorf("its status is: %s%s", text, status.GetStderr())
	}
	return nil
}

func TestSensorInAContainer(t *testing.T) {
	rig.Shell(t, "mkdir -p /home/user/.ssh; echo key >"+userKey+"; chown -R user /home/user; chmod 700 /home/user; cp /bin/busybox /opt/cat")
	p, selected := newPod(t, "lintel", cri.NamespaceMode_NODE), newPod(t, "ml", cri.NamespaceMode_CONTAINER)
	if err := runImage(t, p, selected, leastCapabilities); err != nil {
		t.Fatal(err)
	}
	if _, err := os.ReadFile(userKey); err != nil {
		t.Errorf("after a clean stop: %v", err)
	}
	if !guest.Soak() {
		return
	}
	complaints := map[string]string{
		"SYS_ADMIN": "may not load BPF programs", "SYS_PTRACE": "read the mount namespace of process", "DAC_READ_SEARCH": cannotSearch, "KILL": cannotHold,
	}
	for i, capability := range leastCapabilities {
		err := runImage(t, p, selected, slices.Delete(slices.Clone(leastCapabilities), i, i+1))
		if err == nil || !strings.Contains(err.Error(), complaints[capability]) {
			t.Errorf("without %s: %v, want %q", capability, err, complaints[capability])
		}
	}
}
