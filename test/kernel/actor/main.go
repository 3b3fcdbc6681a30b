// Command actor does one operation, or serves many, for the kernel tests. They copy it to make their programs.
//
//	actor OPERATION ARGUMENT...   exits with the errno
//	actor print OPERATION...      also prints what the operation has to say
//	actor serve                   answers each request on standard input
package main

import (
	"encoding/gob"
	"errors"
	"fmt"
	"maps"
	"os"
	"strconv"
	"syscall"
)

// An operation returns what the kernel said. Anything else that goes wrong in it is a panic.
type operation func(args []string) error

var operations = map[string]operation{}

// output is what the current operation has to say besides its errno.
var output string

// Answer is the reply to one request.
type Answer struct {
	Errno  syscall.Errno
	Output string
}

func main() {
	for _, group := range []map[string]operation{
		fileOperations, ringOperations, processOperations, networkOperations, familyOperations, floodOperations, privilegeOperations,
	} {
		maps.Copy(operations, group)
	}
	if len(os.Args) > 2 && os.Args[1] == "print" {
		errno := perform(os.Args[2:])
		fmt.Print(output)
		os.Exit(int(errno))
	}
	if len(os.Args) < 2 || os.Args[1] != "serve" {
		os.Exit(int(perform(os.Args[1:])))
	}
	requests, answers := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	for {
		var request []string
		if requests.Decode(&request) != nil {
			return
		}
		output = ""
		must(answers.Encode(Answer{perform(request), output}))
	}
}

func perform(request []string) syscall.Errno {
	do := operations[request[0]]
	if do == nil {
		panic("no operation " + request[0])
	}
	var errno syscall.Errno
	if err := do(request[1:]); err != nil && !errors.As(err, &errno) {
		panic(fmt.Sprint(request, err))
	}
	return errno
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func value[T any](v T, err error) T {
	must(err)
	return v
}

func number(text string) int { return value(strconv.Atoi(text)) }

func errnoOf(_, _ uintptr, errno syscall.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}
