package containers_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/lintel/lintel/test/internal/rig"
)

func TestHookUnderRunc(t *testing.T) {
	bundle, id := t.TempDir(), strings.Repeat("ab", 32)
	rig.Shell(t, "cd "+bundle+`; runc spec; mkdir -p rootfs/models rootfs/bin rootfs/granted volume
		cp /bin/busybox rootfs/bin/cat; cp /bin/busybox rootfs/granted/cat; echo a >rootfs/models/weights; echo b >volume/rows`)
	template := must(os.ReadFile(filepath.Join(bundle, "config.json")))
	run := func(hookFlags []string, command ...string) (string, error) {
		var spec specs.Spec
		if err := json.Unmarshal(template, &spec); err != nil {
			t.Fatal(err)
		}
		spec.Process.Terminal, spec.Process.Args = false, command
		spec.Annotations = map[string]string{"app": "llm"}
		spec.Linux.CgroupsPath = "/machine.slice/libpod-" + id + ".scope"
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: "/data", Source: filepath.Join(bundle, "volume"), Options: []string{"bind"}})
		spec.Hooks = &specs.Hooks{CreateRuntime: []specs.Hook{{Path: "/usr/bin/lintel", Args: append([]string{"lintel", "hook"}, hookFlags...)}}}
		if err := os.WriteFile(filepath.Join(bundle, "config.json"), must(json.Marshal(spec)), 0o644); err != nil {
			t.Fatal(err)
		}
		output, err := exec.Command("runc", "run", "--bundle", bundle, id).CombinedOutput()
		return string(output), err
	}

	if output, err := run(nil, "cat", "/models/weights", "/data/rows"); err != nil {
		t.Fatalf("with no sensor: %v: %s", err, output)
	}
	if output, err := run([]string{"--required"}, "cat", "/models/weights"); err == nil || !strings.Contains(output, "no sensor is running") {
		t.Errorf("with no sensor and --required: %v: %s", err, output)
	}
	s := startSensor(t, `{version: 1, rules: {weights: {container: {labels: {app: llm}}, files: [/models, /data], read: [/granted/cat]}}}`,
		"LINTEL_CRI_SOCKET=off", "LINTEL_NRI_SOCKET=off")
	if output, _ := run(nil, "cat", "/models/weights", "/data/rows"); strings.Count(output, "Permission denied") != 2 {
		t.Errorf("an ungranted reader got: %s", output)
	}
	s.wantViolation(t, map[string]string{"container.id": id, "security_rule.name": "weights"})
	if output, err := run(nil, "/granted/cat", "/models/weights", "/data/rows"); err != nil {
		t.Errorf("the granted reader: %v: %s", err, output)
	}
}
