package guest

import (
	"os"
	"runtime/debug"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

// FavourThroughput is for a test in the guest that makes many system calls, and races with nothing. Under emulation every call
// looks blocked to Go's monitor thread, which then wakes thousands of times a second. That and the collector take half the time.
func FavourThroughput(t *testing.T) {
	t.Helper()
	const usualSlack = 50 * time.Microsecond
	setTimerSlack(t, 10*time.Millisecond)
	gcPercent := debug.SetGCPercent(800)
	t.Cleanup(func() {
		debug.SetGCPercent(gcPercent)
		setTimerSlack(t, usualSlack)
	})
}

func setTimerSlack(t *testing.T, slack time.Duration) {
	t.Helper()
	threads, err := procfs.AllThreads(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	for _, thread := range threads {
		// A thread may have ended, and a failure costs only time.
		_ = os.WriteFile("/proc/"+strconv.Itoa(thread.PID)+"/timerslack_ns", []byte(strconv.Itoa(int(slack))), 0)
	}
}
