package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A batch is long enough to hold its share of the decisions whose latency the sensor samples.
	batch   = 256
	batches = 7
)

// workload is one kind of operation, repeated.
type workload struct {
	name string
	// program is the copy of this program that runs it, for one that the policy knows.
	program string
	// most is how many instructions Lintel may add.
	most float64
	// count is batch*batches unless set.
	count int
	// paths are the files that must exist first.
	paths func() []string
	// start warms up, and returns the operation.
	start func(paths []string) (operation, error)
}

func (w workload) files() []string {
	if w.paths == nil {
		return nil
	}
	return w.paths()
}

// operation times only its call. The other two are optional.
type operation struct{ before, call, after func(i int) error }

// cost is in instructions.
type cost struct {
	// Typical is the mean of the cheapest batch: the one that interrupts and deferred work disturbed least.
	Typical   float64
	Mean, P99 float64
	Count     uint64
}

// work is the worker process. It says when it is ready, and starts when its input ends.
func work(arguments []string) error {
	runtime.LockOSThread()
	all := slices.Concat(openWorkloads, callWorkloads, networkWorkloads, depthWorkloads(), repeatWorkloads, refusalWorkloads, wildWorkloads,
		fenceWorkloads, layerWorkloads, containWorkloads, anyDepthWorkloads())
	w := all[slices.IndexFunc(all, func(w workload) bool { return w.name == arguments[0] })]
	if confine := confinements[arguments[1]]; confine != nil {
		if err := confine(); err != nil {
			return fmt.Errorf("%s: %w", arguments[1], err)
		}
	}
	op, err := w.start(w.files())
	if err != nil {
		return err
	}
	if w.count == 0 {
		w.count = batch * batches
	}
	samples := slices.Repeat([]float64{1}, w.count)
	if err := sample(operation{call: func(int) error { return nil }}, samples[:batches]); err != nil {
		return err
	}
	clock := slices.Min(samples[:batches])
	fmt.Println()
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	// At real-time priority no other thread runs in the middle of a call, not even the Go runtime's.
	if err := unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1}, 0); err != nil {
		return err
	}
	if err := errors.Join(sample(op, samples), unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_NORMAL}, 0)); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(summarize(samples, clock))
}

func sample(op operation, samples []float64) (err error) {
	origin := time.Now()
	for i := 0; i < len(samples) && err == nil; i++ {
		if op.before != nil {
			if err := op.before(i); err != nil {
				return err
			}
		}
		start := time.Since(origin)
		err = op.call(i)
		samples[i] = float64(time.Since(origin) - start)
		if op.after != nil && err == nil {
			err = op.after(i)
		}
	}
	return err
}

// summarize takes away what reading the clock costs.
func summarize(samples []float64, clock float64) cost {
	var means []float64
	for part := range slices.Chunk(samples, len(samples)/batches) {
		means = append(means, mean(part))
	}
	slices.Sort(samples)
	return cost{
		Typical: slices.Min(means) - clock,
		Mean:    mean(samples) - clock,
		P99:     samples[len(samples)*99/100] - clock,
		Count:   uint64(len(samples)),
	}
}

func mean(samples []float64) (sum float64) {
	for _, s := range samples {
		sum += s
	}
	return sum / float64(len(samples))
}
