// Lintel is an OpenTelemetry-native security sensor for Linux.
//
// It only wires the rest together, and may import all of the product.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/lintel/lintel/internal/cli/display"
	"github.com/lintel/lintel/internal/cli/standin"
)

// environment is all that a command takes from its process.
type environment struct {
	args           []string
	variables      []string
	stdin          io.Reader
	stdout, stderr io.Writer
}

// softMemoryLimit makes the collector work harder on a huge policy, rather than the heap grow.
const softMemoryLimit = 192 << 20

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	if standin.IsLaunched() {
		keepMemorySmall()
		os.Exit(runStandIn())
	}
	os.Exit(execute(context.Background(), environment{os.Args[1:], os.Environ(), os.Stdin, os.Stdout, os.Stderr}))
}

// The exit statuses of failure.
const (
	exitFailure = 1
	exitUsage   = 2
)

// exitError ends the program with a status. With no cause, the command has already said why.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }

func execute(ctx context.Context, env environment) int {
	root := newRoot(env)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		// Commands return an exitError, so this one is cobra's.
		exit = exitError{exitUsage, fmt.Errorf("%w\nRun \"%s --help\" for usage", err, command.CommandPath())}
	}
	if exit.cause != nil {
		fmt.Fprintln(env.stderr, "lintel:", display.Lines(exit.cause.Error()))
	}
	return exit.status
}
