package main

import (
	"fmt"
	"path/filepath"
)

var layerWorkloads = []workload{
	{name: "same file again", paths: these(plain), start: reopen, most: 285},
	{name: "protected file, granted by three layers", paths: these(secret), start: reopen, program: granted, most: 420},
}

// layeredPolicy has 40 layers. Two are on the given paths, which the small policy covers too.
func layeredPolicy(overlapping ...string) string {
	text := smallPolicy
	for i := range 39 {
		path := fmt.Sprint("/srv/team", i)
		if i < len(overlapping) {
			path = overlapping[i]
		}
		text += fmt.Sprintf("---\nversion: 1\nrules: {team%d: {files: [%s], read: [%s]}}\n", i, path, granted)
	}
	return text
}

func benchLayers(r *report) error {
	dir := filepath.Dir(secret)
	results, err := measure(layerWorkloads, bare, lintel(layeredPolicy(filepath.Dir(dir), dir)), lintel(layeredPolicy(dir, secret)))
	if err != nil {
		return err
	}
	r.begin("Added to open+close, with 40 layers", "one names the file", "all name directories", "hits", "target")
	for i, w := range layerWorkloads {
		added := func(enforcer int) float64 { return results[i][enforcer].Typical - results[i][0].Typical }
		r.row(w.name, added(2), added(1), percent(results[i][1].hitRatio()), openTarget(r, w, added(1), results[i][1]))
	}
	return r.end()
}
