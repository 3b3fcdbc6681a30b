// Package workdir resolves the paths that a command is asked about, but does not open.
//
// It is in layer 7, for commands alone. It may import internal/cli, telemetry and the layers beneath.
package workdir

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Abs is filepath.Abs with no need to enter the working directory, which after "sudo -u" is often another user's.
func Abs(path string) (string, error) {
	// This comes first because it keeps the symlinks in $PWD, as the user typed them.
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute, nil
	}
	dir, err := unix.Getwd()
	if err != nil {
		return "", fmt.Errorf("%q is relative, and the working directory cannot be found: %w", path, err)
	}
	return filepath.Join(dir, path), nil
}
