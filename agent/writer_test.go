package agent

import (
	"os"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/control"
)

const firstHalf, secondHalf = "version: 1\nrules:\n  two: {files: /srv/two}\n", "  three: {files: /srv/three}\n"

// writeHalf leaves a valid policy with one rule, in a file that is open for writing until finish adds another.
func (r *rig) writeHalf(name string) (finish func(rest string)) {
	r.Helper()
	file, err := os.Create(r.path(name))
	r.check(err)
	r.Cleanup(func() { _ = file.Close() })
	_, err = file.WriteString(firstHalf)
	r.check(err)
	return func(rest string) {
		_, err = file.WriteString(rest)
		r.check(err)
		r.check(file.Close())
	}
}

// finishOnceAwaited lets the writer end only when load has said that it waits.
func (r *rig) finishOnceAwaited(finish func(string), load func() error) {
	r.Helper()
	loaded := make(chan error, 1)
	go func() { loaded <- load() }()
	r.await("it waits or ends", func() bool { return len(loaded) > 0 || strings.Contains(r.log.String(), "waiting for a writer") })
	if len(loaded) > 0 {
		r.Fatalf("the load ended with %v while the policy was half written", <-loaded)
	}
	finish(secondHalf)
	r.check(<-loaded)
}

func TestALoadWaitsForTheWriter(t *testing.T) {
	t.Run("signal", func(t *testing.T) {
		r := newRig(t).start()
		r.finishOnceAwaited(r.writeHalf("policy.yaml"), r.Reload)
		r.wantRules(2)
	})
	t.Run("signed command", func(t *testing.T) {
		r := newRig(t)
		owner := r.signer("owner")
		r.values["lock_key"] = r.path("owner.pub")
		r.start()
		r.finishOnceAwaited(r.writeHalf("policy.yaml"), func() error { _, err := r.call(control.Reload, owner); return err })
		r.wantRules(2)
	})
	t.Run("start", func(t *testing.T) {
		r := newRig(t)
		r.finishOnceAwaited(r.writeHalf("policy.yaml"), r.tryStart)
		r.wantRules(2)
	})
	t.Run("directory", func(t *testing.T) {
		r := newRig(t)
		r.values["policy"] = r.dir
		r.start()
		r.finishOnceAwaited(r.writeHalf("second.yaml"), func() error { _, err := r.call(control.Reload, nil); return err })
		r.wantRules(3)
	})
}

func TestAWriterThatStaysLeavesTheLastPolicyInForce(t *testing.T) {
	r := newRig(t)
	r.values["persist"], r.values["watch"] = "true", "true"
	r.timing.writer = r.timing.policy
	r.write("policy.yaml", twoPolicy)
	finish := r.start().writeHalf("policy.yaml")
	r.wantError(r.Reload(), "policy.yaml is still open for writing")
	r.wantRules(2)

	r.restart()
	if r.wantRules(2); !strings.Contains(r.status().Policy.Stale, "still open for writing") {
		t.Errorf("after a restart the status has %+v", r.status().Policy)
	}
	finish("")
	r.awaitRecord(map[string]any{"event": "lintel.policy.reload", "lintel.cause": "file", "error.type": nil})
	r.wantRules(1)
}
