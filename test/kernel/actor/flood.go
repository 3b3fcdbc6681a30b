package main

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

var (
	stopping atomic.Bool
	counter  *atomic.Uint64
)

// looped receives the outcomes of a background loop.
var looped = make(chan map[syscall.Errno]int)

var floodOperations = map[string]operation{
	// repeat COUNT OPERATION ARGUMENT... puts the round's number for each "#", and outputs how often each errno came.
	"repeat": func(a []string) error {
		outcomes := map[syscall.Errno]int{}
		for round := range number(a[0]) {
			request := []string{a[1]}
			for _, argument := range a[2:] {
				request = append(request, strings.ReplaceAll(argument, "#", strconv.Itoa(round)))
			}
			outcomes[perform(request)]++
		}
		output = string(value(json.Marshal(outcomes)))
		return nil
	},
	// loop OPERATION ARGUMENT... goes on until "stop", which outputs as repeat does.
	"loop": func(a []string) error {
		go func() {
			outcomes := map[syscall.Errno]int{}
			for !stopping.Load() {
				outcomes[perform(a)]++
			}
			looped <- outcomes
		}()
		return nil
	},
	// shuttle COUNTER FROM TO... does each rename in turn. It adds 1 to the counter file's first word before and after each.
	"shuttle": func(a []string) error {
		if counter == nil {
			file := value(os.OpenFile(a[0], os.O_RDWR, 0))
			counter = (*atomic.Uint64)(unsafe.Pointer(&value(syscall.Mmap(int(file.Fd()), 0, 8, syscall.PROT_WRITE, syscall.MAP_SHARED))[0]))
		}
		for moves := a[1:]; len(moves) > 0; moves = moves[2:] {
			counter.Add(1)
			must(syscall.Rename(moves[0], moves[1]))
			if counter.Add(1)%7 == 0 {
				time.Sleep(50 * time.Microsecond)
			}
		}
		return nil
	},
	"stop": func([]string) error {
		stopping.Store(true)
		output = string(value(json.Marshal(<-looped)))
		stopping.Store(false)
		return nil
	},
}
