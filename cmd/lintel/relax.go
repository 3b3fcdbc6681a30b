package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lintel/lintel/internal/cli/display"
	"github.com/lintel/lintel/internal/control"
	"github.com/lintel/lintel/internal/settings"
	"github.com/lintel/lintel/internal/signing"
)

func newRelax(env environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "relax --for DURATION --reason TEXT [--rule RULE]...",
		Short: "Only audit for a while, when a policy breaks production",
		Long: "Turn refusals, kills and isolations into audit for a while, and record who asked and why.\n" +
			"The kernel ends it on time, even if the sensor has died. Each rule has its own deadline, which a later relax can only extend.",
		Example: "  lintel relax --for 15m --rule deploy-key --reason 'deploys fail since the last policy'\n  lintel relax --for 0",
		Args:    cobra.NoArgs,
	}
	duration := durationFlag(command, "for", 0, "How long, up to 24h. 0 ends the relaxations of the rules given, or all.")
	reason := command.Flags().String("reason", "", "Why. It goes in the record.")
	rules := command.Flags().StringArray("rule", nil, "Relax only this rule, named as in its records. May be repeated.")
	cobra.CheckErr(command.MarkFlagRequired("for"))
	sign := env.addSignerFlags(command)
	settings.AddFlags(command.Flags(), "control_socket")
	command.RunE = env.withSettings(func(command *cobra.Command, s settings.Settings, _ []string) error {
		terms := control.Terms{For: *duration, Rule: strings.Join(*rules, control.RuleSeparator), Reason: *reason}
		if err := terms.Check(); err != nil {
			return exitError{exitUsage, err}
		}
		if command.Flags().Changed("rule") && terms.Rule == "" {
			return exitError{exitUsage, control.ErrEmptyRule}
		}
		reply, err := control.Client{Socket: string(s.ControlSocket), Terms: terms, Sign: onlyFor(terms, sign)}.Call(command.Context(), control.Relax)
		if err != nil {
			return err
		}
		_, err = fmt.Fprint(env.stdout, display.RelaxOutcome(terms, reply))
		return err
	})
	return command
}

// onlyFor keeps whatever answers on the socket from having other terms signed.
func onlyFor(terms control.Terms, sign signing.Signer) signing.Signer {
	return func(text string) (string, error) {
		if challenge, err := signing.ParseChallenge(text); err == nil && challenge.Terms != signing.Terms(terms) {
			return "", fmt.Errorf("the sensor asked for the approval of other terms. %s", describeTerms(challenge.Terms))
		}
		return sign(text)
	}
}
