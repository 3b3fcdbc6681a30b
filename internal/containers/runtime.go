package containers

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	specs "github.com/opencontainers/runtime-spec/specs-go"
)

// AddHook adds a hook to the bundle that a command line of runc would start, and does nothing for any other.
func AddHook(runcArgs []string, hook specs.Hook) error {
	dir := bundleToStart(runcArgs)
	if dir == "" {
		return nil
	}
	// What is not ours stays as it is, since the engine may know a later specification.
	var config map[string]json.RawMessage
	path, err := filepath.Abs(filepath.Join(dir, "config.json"))
	if err != nil {
		return err
	}
	if err := (bundle{root: "/"}).readJSON(path, &config); err != nil {
		return err
	}
	var hooks map[string][]json.RawMessage
	if config == nil || config["hooks"] != nil && json.Unmarshal(config["hooks"], &hooks) != nil {
		return fmt.Errorf("%s is not an OCI configuration", path)
	}
	if hooks == nil {
		hooks = map[string][]json.RawMessage{}
	}
	ours, err := json.Marshal(hook)
	if err != nil {
		return err
	}
	for _, stage := range []string{"createRuntime", "poststop"} {
		if !slices.ContainsFunc(hooks[stage], func(other json.RawMessage) bool { return string(other) == string(ours) }) {
			hooks[stage] = append(hooks[stage], ours)
		}
	}
	if config["hooks"], err = json.Marshal(hooks); err != nil {
		return err
	}
	data, err := json.Marshal(config)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600, renameio.WithExistingPermissions(), renameio.WithTempDir(dir))
}

// bundleToStart returns "" unless the command is one that starts a container.
func bundleToStart(args []string) string {
	takeValues := []string{"--root", "--log", "--log-format", "--criu", "--rootless", "--cgroup-manager"}
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		if slices.Contains(takeValues, args[0]) && len(args) > 1 {
			args = args[1:]
		}
		args = args[1:]
	}
	if len(args) == 0 || !slices.Contains([]string{"create", "run", "restore"}, args[0]) {
		return ""
	}
	for i, arg := range args {
		if name, value, joined := strings.Cut(arg, "="); name == "--bundle" || name == "-b" {
			if !joined && i+1 < len(args) {
				return args[i+1]
			}
			return value
		}
	}
	return "."
}
