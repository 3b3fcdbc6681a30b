package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Each series doubles a path: the first by short names, the second by long ones up to 4,095 bytes.
var depthSeries = []struct {
	nameLength int
	depths     []int
}{
	{1, []int{4, 8, 16, 64, 256, 1024, 2040}},
	{254, []int{1, 2, 4, 8, 16}},
}

func depthWorkloads() (workloads []workload) {
	for _, series := range depthSeries {
		for _, depth := range series.depths {
			path := "/bench" + strings.Repeat("/"+strings.Repeat("d", series.nameLength), depth) + "/deepfile"
			workloads = append(workloads, workload{
				name:  fmt.Sprintf("%d directories, %d bytes", depth+1, len(path)),
				count: 16 * batches,
				paths: these(path),
				start: func([]string) (operation, error) {
					if err := os.Chdir(filepath.Dir(path)); err != nil {
						return operation{}, err
					}
					return reopen([]string{filepath.Base(path)})
				},
			})
		}
	}
	return workloads
}

func benchDepth(r *report) error {
	workloads := depthWorkloads()
	results, err := measure(workloads, bare, lintelWithCache(smallPolicy, 0))
	if err != nil {
		return err
	}
	r.begin("Added to a cold open+close, by depth", "Lintel", "each directory", "target")
	i := 0
	for _, series := range depthSeries {
		var first float64
		for _, depth := range series.depths {
			added := results[i][1].Typical - results[i][0].Typical
			each := added / float64(depth)
			if first == 0 {
				first = each
			}
			r.row(workloads[i].name, added, each, r.target(workloads[i].name, each <= 1.1*first, "linear"))
			i++
		}
	}
	return r.end()
}
