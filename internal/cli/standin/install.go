// Package standin puts a node's last policy in force at boot, when its sensor is a pod that has yet to start.
// A container runtime starts the programs in its directory of NRI plugins before any container. A copy of Lintel
// there is the node's sensor until the real one relieves it.
//
// It is in layer 7, for commands alone. It may import internal/cli, telemetry and the layers beneath.
package standin

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/lintel/lintel/internal/control"
	"github.com/lintel/lintel/internal/settings"
)

const (
	pluginName     = "10-lintel"
	settingsSuffix = ".json"
	relieveTimeout = time.Minute
)

func socketOf(s settings.Settings) string { return filepath.Join(s.RunDir(), "stand-in.sock") }

// pluginPath goes through the root of the host's first process, since host_root is mounted read-only.
func pluginPath(s settings.Settings) string {
	return filepath.Join("/proc/1/root", string(s.NRIPluginDir), pluginName)
}

// Install brings the node's copy of this program and of its settings up to date.
func Install(s settings.Settings) error {
	// A forced policy may keep the node from booting, and a reboot has to be the way back from that.
	if s.NRIPluginDir == "" || !s.Persist || s.Force {
		return Remove(s)
	}
	path := pluginPath(s)
	onHost := s
	onHost.HostRoot, onHost.ControlSocket = "/", settings.AbsolutePath(socketOf(s))
	onHost.Policy, onHost.PolicyInline, onHost.LockKey, onHost.Listen, onHost.File = "", "", "", "", ""
	encoded, err := json.Marshal(onHost)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if before, _ := os.ReadFile(path + settingsSuffix); string(before) != string(encoded) {
		if err := renameio.WriteFile(path+settingsSuffix, encoded, 0o600, renameio.WithTempDir(filepath.Dir(path))); err != nil {
			return err
		}
	}
	return copySelf(path)
}

func copySelf(path string) error {
	const self = "/proc/self/exe"
	if digestOf(path) == digestOf(self) {
		return nil
	}
	source, err := os.Open(self)
	if err != nil {
		return err
	}
	defer source.Close()
	// A runtime fails on an executable there whose name is not a plugin's, so the copy becomes one last of all.
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	if _, err := io.Copy(pending, source); err != nil {
		return err
	}
	return errors.Join(pending.CloseAtomicallyReplace(), os.Chmod(path, 0o700))
}

// digestOf is that of nothing for a file that cannot be read or run.
func digestOf(path string) string {
	hash := sha256.New()
	if file, err := os.Open(path); err == nil {
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Mode()&0o100 != 0 {
			_, _ = io.Copy(hash, file)
		}
	}
	return string(hash.Sum(nil))
}

// Remove takes the copy off the node.
func Remove(s settings.Settings) (failure error) {
	for _, path := range []string{pluginPath(s), pluginPath(s) + settingsSuffix} {
		if _, err := os.Lstat(path); s.NRIPluginDir != "" && !errors.Is(err, fs.ErrNotExist) {
			failure = errors.Join(failure, os.Remove(path))
		}
	}
	return failure
}

// Relieve stops a stand-in that runs, and leaves its enforcement in the kernel.
func Relieve(ctx context.Context, s settings.Settings) {
	ctx, cancel := context.WithTimeout(ctx, relieveTimeout)
	defer cancel()
	// If one goes on running, the start that follows says so.
	_, _ = control.Client{Socket: socketOf(s)}.Call(ctx, control.Stop)
}
