// Package resident keeps a long-lived process's resident memory down.
package resident

import (
	"os"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Garbage is bounded by a share of the live heap. Under a fixed limit, a policy that outgrew it
// would keep the collector running for ever.
const (
	usualPercent = 50
	burstPercent = 500
)

// quiet is how long after the last burst its memory is given back.
const quiet = time.Second

var bursts struct {
	sync.Mutex
	running int
	shrink  *time.Timer
}

// KeepSmall sets the process up.
func KeepSmall() {
	setGCPercent(usualPercent)
	// Huge pages would fill in again the holes that the collector has given back.
	_ = unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0)
	Shrink()
}

// Burst trades memory for time, for a short piece of work that someone is waiting for.
func Burst() (done func()) {
	bursts.Lock()
	defer bursts.Unlock()
	if bursts.shrink != nil {
		bursts.shrink.Stop()
	}
	bursts.running++
	setGCPercent(burstPercent)
	return func() {
		bursts.Lock()
		defer bursts.Unlock()
		if bursts.running--; bursts.running == 0 {
			bursts.shrink = time.AfterFunc(quiet, endBursts)
		}
	}
}

func endBursts() {
	bursts.Lock()
	defer bursts.Unlock()
	if bursts.running == 0 {
		setGCPercent(usualPercent)
		go Shrink()
	}
}

func setGCPercent(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

// Shrink gives back what finished work has left behind.
func Shrink() {
	debug.FreeOSMemory()
	_ = dropCleanPages() // it only saves memory
}
