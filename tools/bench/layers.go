package main

import (
	"fmt"
	"path/filepath"
)

var layerWorkloads = []workload{
	{name: "same file again", paths: these(plain), start: reopen, most: 285},
	{name: "protected file, granted by three layers", paths: these(secret), start: reopen, program: granted, most: 420},
}

// layeredPolicy has 40 layers, of which three cover the secret.
func layeredPolicy() string {
	text := smallPolicy
	for i := range 39 {
		path := fmt.Sprint("/srv/team", i)
		if i < 2 {
			path = []string{secret, filepath.Dir(secret)}[i]
		}
		text += fmt.Sprintf("---\nversion: 1\nrules: {team%d: {files: [%s], read: [%s]}}\n", i, path, granted)
	}
	return text
}

func benchLayers(r *report) error {
	results, err := measure(layerWorkloads, bare, lintel(layeredPolicy()))
	if err != nil {
		return err
	}
	r.begin("Added to open+close, with 40 layers", "Lintel", "hits", "target")
	for i, w := range layerWorkloads {
		added := results[i][1].Typical - results[i][0].Typical
		r.row(w.name, added, percent(results[i][1].hitRatio()), openTarget(r, w, added, results[i][1]))
	}
	return r.end()
}
