package lastrun

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/lintel/lintel/internal/control"
)

const (
	relaxationFile = "relaxation.json"
	// Format 1 holds a single relaxation, with no boot.
	relaxationVersion = 2
)

// Relaxation is one whose end has yet to be recorded. The kernel keeps only its deadline and rule, and only until then.
type Relaxation struct {
	control.Relaxation
	// Deadline is by the clock of the boot with this id, which nobody can set.
	BootID   string        `json:"boot_id,omitempty"`
	Deadline time.Duration `json:"deadline_ns,omitempty"`
}

// RanOut tells, of one that the kernel no longer has, whether its time was up first.
func (r Relaxation) RanOut(bootID string, uptime time.Duration) bool {
	switch r.BootID {
	case "":
		return !r.Until.After(time.Now())
	case bootID:
		return r.Deadline <= uptime
	}
	// That boot's clock is gone, so only the wall clock can say whether this boot came after the deadline.
	return !r.Until.After(time.Now().Add(-uptime))
}

// ReadRelaxations returns none if none are stored.
func ReadRelaxations(stateDir string) (relaxations []Relaxation, err error) {
	path := filepath.Join(stateDir, relaxationFile)
	var value json.RawMessage
	version, err := read(path, relaxationVersion, &value)
	switch version {
	case 0:
		return nil, err
	case 1:
		relaxations = make([]Relaxation, 1)
		err = json.Unmarshal(value, &relaxations[0])
	default:
		err = json.Unmarshal(value, &relaxations)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return relaxations, nil
}

// StoreRelaxations removes the file when given none.
func StoreRelaxations(stateDir string, relaxations []Relaxation) error {
	path := filepath.Join(stateDir, relaxationFile)
	if len(relaxations) > 0 {
		return store(path, relaxationVersion, relaxations)
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
