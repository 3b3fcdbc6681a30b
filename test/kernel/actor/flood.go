package main

import (
	"encoding/json"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
)

var stopping atomic.Bool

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
	"stop": func([]string) error {
		stopping.Store(true)
		output = string(value(json.Marshal(<-looped)))
		stopping.Store(false)
		return nil
	},
}
