package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lintel/lintel/internal/cli/display"
	"github.com/lintel/lintel/internal/control"
	"github.com/lintel/lintel/internal/policyfile"
	"github.com/lintel/lintel/internal/signing"
	"github.com/lintel/lintel/policy"
)

func newSign(env environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "sign --key FILE [CHALLENGE]",
		Short: "Sign a locked sensor's challenge, on the machine that holds the key",
		Long:  "Sign the challenge that reload, relax, stop or unload has printed. With no argument, it is read from stdin.",
		Args:  cobra.MaximumNArgs(1),
	}
	key := command.Flags().String("key", "", "The private key, in PEM form.")
	expected := command.Flags().String("policy", "", "Sign only if the challenge is about this copy of the policy.")
	cobra.CheckErr(command.MarkFlagRequired("key"))
	command.RunE = action(func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			args = []string{env.readLine()}
		}
		challenge, err := signing.ParseChallenge(args[0])
		if err == nil && *expected != "" {
			err = checkDigest(*expected, challenge.Digest)
		}
		if err != nil {
			return err
		}
		signature, err := signWithKey(*key, challenge)
		if err != nil {
			return err
		}
		fmt.Fprintf(env.stderr, "Approving one %s on %s, with the policy %s.\n", challenge.Action, challenge.Host, challenge.Digest)
		if challenge.Action == string(control.Relax) {
			fmt.Fprintln(env.stderr, describeTerms(challenge.Terms))
		}
		_, err = fmt.Fprintln(env.stdout, signature)
		return err
	})
	return command
}

func describeTerms(terms signing.Terms) string {
	if terms.For == 0 {
		return fmt.Sprintf("It ends the relaxation of %s.", display.RelaxedRules(terms.Rule))
	}
	return fmt.Sprintf("It relaxes %s for %s, with the reason %q.", display.RelaxedRules(terms.Rule), terms.For, terms.Reason)
}

func checkDigest(path, digest string) error {
	sources, err := policyfile.Read(path)
	if err != nil {
		return err
	}
	parsed, err := policy.Parse(sources...)
	if err == nil && parsed.Digest != digest {
		err = fmt.Errorf("the challenge is about the policy %s, but %s is %s", digest, path, parsed.Digest)
	}
	return err
}

func signWithKey(path string, challenge signing.Challenge) (string, error) {
	key, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	return signing.Sign(key, challenge)
}

// addSignerFlags adds the ways in which a command can answer a locked sensor.
func (env environment) addSignerFlags(command *cobra.Command) signing.Signer {
	key := command.Flags().String("key", "", "Under lock_key, sign with this private key.")
	helper := command.Flags().String("sign-with", "", "Under lock_key, a shell command that reads the challenge and prints its signature.")
	command.MarkFlagsMutuallyExclusive("key", "sign-with")
	return func(text string) (string, error) {
		challenge, err := signing.ParseChallenge(text)
		switch {
		case err != nil:
			return "", err
		case challenge.Action != command.Name():
			return "", fmt.Errorf("the sensor asked for the approval of a %s, not of a %s", challenge.Action, command.Name())
		case *key != "":
			return signWithKey(*key, challenge)
		case *helper != "":
			signer := exec.CommandContext(command.Context(), "/bin/sh", "-c", *helper)
			signer.Stdin, signer.Stderr, signer.Env = strings.NewReader(text+"\n"), env.stderr, env.variables
			signature, err := signer.Output()
			if err != nil {
				return "", fmt.Errorf("--sign-with: %w", err)
			}
			return string(signature), nil
		}
		fmt.Fprintf(env.stderr, "The sensor is locked. Where the private key is, run\n\n  lintel sign --key KEY %s\n\nand paste the signature here: ", text)
		if signature := env.readLine(); signature != "" {
			return signature, nil
		}
		return "", errors.New("no signature was given; paste one, or use --key or --sign-with")
	}
}

func (env environment) readLine() string {
	lines := bufio.NewScanner(env.stdin)
	lines.Scan()
	return strings.TrimSpace(lines.Text())
}
