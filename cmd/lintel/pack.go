package main

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/lintel/lintel/internal/pack"
	"github.com/lintel/lintel/internal/suggest"
)

func newPack(env environment) *cobra.Command {
	return &cobra.Command{
		Use:   "pack [NAME]",
		Short: "List the ready-made policies, or print one",
		Long: "List the ready-made policies, or print one as a policy file. Each starts in audit.\n" +
			"The copy is yours: an upgrade of Lintel never changes it.",
		Example: "  lintel pack debian-credentials | sudo tee /etc/lintel/policy.d/credentials.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: action(func(_ *cobra.Command, names []string) error {
			if len(names) == 0 {
				table := tabwriter.NewWriter(env.stdout, 0, 0, 2, ' ', 0)
				for _, p := range pack.All() {
					fmt.Fprintf(table, "%s\t%s\n", p.Name, p.Summary)
				}
				return table.Flush()
			}
			p, err := packNamed(names[0])
			if err != nil {
				return exitError{exitUsage, err}
			}
			_, err = io.WriteString(env.stdout, p.Text)
			return err
		}),
	}
}

func packNamed(name string) (pack.Pack, error) {
	var names []string
	for _, p := range pack.All() {
		if p.Name == name {
			return p, nil
		}
		names = append(names, p.Name)
	}
	return pack.Pack{}, fmt.Errorf("there is no pack %.64q; %s", name, suggest.Fix(name, names))
}
