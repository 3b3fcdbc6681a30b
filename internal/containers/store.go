package containers

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/lintel/lintel/internal/filetree"
)

// Running containers are stored under the run directory, so that a restarted sensor keeps their rules
// even when the runtime is down or offers no way to list them.

const storeVersion = 1

type stored struct {
	Version int
	Announcement
	Mounts []filetree.Mount `json:",omitempty"`
}

func storePath(runDir, id string) string {
	return filepath.Join(runDir, "containers", url.PathEscape(id)+".json")
}

func remember(runDir, key string, a Announcement) error {
	data, err := json.Marshal(stored{Version: storeVersion, Announcement: a, Mounts: a.mounts})
	if err != nil {
		return err
	}
	path := storePath(runDir, key)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func forget(runDir, id string) { _ = os.Remove(storePath(runDir, id)) }

// remembered returns them by key.
func remembered(runDir string) map[string]Announcement {
	all := map[string]Announcement{}
	dir := filepath.Dir(storePath(runDir, ""))
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		var s stored
		data, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		if json.Unmarshal(data, &s) == nil && s.Version == storeVersion {
			key, _ := url.PathUnescape(strings.TrimSuffix(entry.Name(), ".json"))
			s.mounts = s.Mounts
			all[key] = s.Announcement
		}
	}
	return all
}

func (t *Tracker) addRemembered() {
	for key, a := range remembered(t.options.RunDir) {
		if t.add(a) != nil {
			// Its last records may be waiting in the kernel.
			t.name(a.Workload)
			forget(t.options.RunDir, key)
		}
	}
}
