// Package receiver runs a Collector with the lintel receiver on a real kernel.
package receiver

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/lintel/lintel/internal/testutil/backend"
	"github.com/lintel/lintel/internal/testutil/guest"
	"github.com/lintel/lintel/test/internal/machine"
)

const (
	policyPath = "/etc/lintel/policy.d/policy.yaml"
	policy     = `version: 1
rules:
  keys: {files: /srv/keys, read: /opt/granted, log: [read], severity: high, labels: {team: platform}}
  payroll: {files: /srv/payroll, action: audit}
  looped: {files: /srv/looped, quiet: /usr/local/bin/reader}
`
	otelcol = "/root/otelcol/otelcol"
	ready   = "Everything is ready"
)

// node is a guest with the Collector where the README builds it.
type node struct {
	*machine.Machine
	t *testing.T
}

func boot(t *testing.T, collector string, kernelArgs ...string) node {
	m := machine.Start(t, guest.Options{
		KernelArgs: kernelArgs, Binaries: []string{"./cmd/lintel", "./test/internal/reader"},
		Files: map[string]string{otelcol: collector, "/etc/otelcol/receiver.yaml": "otel-collector/receiver.yaml"},
	})
	m.Write(policyPath, policy)
	m.Run(`mkdir -p /opt /srv/keys /srv/payroll /srv/looped; cp /usr/local/bin/reader /opt/granted
		touch /srv/keys/key "/srv/keys/$(printf 'odd\n\377')" /srv/payroll/march /srv/looped/file`)
	return node{m, t}
}

func testCollector(t *testing.T) string {
	binary, err := backend.CollectorBinary()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

// gateway starts a Collector on the host, which stands for the backend.
func (n node) gateway() machine.Collector {
	c := n.Collector()
	n.Check(n.ShareHostPort(int(c.GRPC)))
	n.Check(c.Start(n.t.Context()))
	return c
}

// launch runs a script that ends in a Collector, and waits until that is ready.
func (n node) launch(script string) {
	n.t.Helper()
	n.Write("/tmp/launch", script)
	n.Run(`cd /root; : >` + machine.Log + `; sh -e /tmp/launch >>` + machine.Log + ` 2>&1 &
		until grep -q '` + ready + `' ` + machine.Log + `; do kill -0 $!; sleep 0.5; done`)
}

// startReceiver runs the shipped configuration.
func (n node) startReceiver(gateway *backend.Collector) {
	n.t.Helper()
	script := fmt.Sprintf("export GATEWAY_ENDPOINT=%s GATEWAY_INSECURE=true OTEL_SERVICE_NAME=stray; exec %s --config /etc/otelcol/receiver.yaml", gateway.GRPC, otelcol)
	n.launch(script + " --config 'yaml:receivers::lintel::collection_interval: 2s'")
}

func (n node) end(signal string) {
	n.t.Helper()
	n.Run("killall -" + signal + " otelcol; while pidof otelcol; do sleep 0.2; done")
}

// readmeSteps returns the README's three scripts.
func readmeSteps(t *testing.T) (build, run, read string) {
	text, err := os.ReadFile("../../otel-collector/lintelreceiver/README.md")
	steps := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(text), -1)
	if len(steps) != 3 {
		t.Fatalf("the README has %d scripts: %v", len(steps), err)
	}
	const asRoot = `sudo() { "$@"; }` + "\n"
	return steps[0][1], asRoot + steps[1][1], asRoot + steps[2][1]
}
