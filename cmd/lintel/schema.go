package main

import (
	"github.com/spf13/cobra"

	"github.com/lintel/lintel/policy"
)

func newSchema(env environment) *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the policy format's JSON Schema, for editors",
		Args:  cobra.NoArgs,
		RunE: action(func(*cobra.Command, []string) error {
			_, err := env.stdout.Write(policy.Schema())
			return err
		}),
	}
}
