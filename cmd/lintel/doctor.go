package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/lintel/lintel/sensor"
)

func newDoctor(env environment) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Say what this kernel can enforce, and how to mend what it cannot",
		Long:  "Say what this kernel can enforce, and how to mend what it cannot. Exits 1 when it cannot enforce.",
		Args:  cobra.NoArgs,
		RunE: action(func(*cobra.Command, []string) error {
			checks := sensor.Probe()
			capable := !slices.ContainsFunc(checks, func(check sensor.Check) bool { return check.Required && !check.OK })
			if err := env.output().Checks(checks, capable); err != nil || !capable {
				return exitError{exitFailure, err}
			}
			return nil
		}),
	}
}
