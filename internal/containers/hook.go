package containers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"
)

const hookTimeout = 30 * time.Second

// ErrNoSensor means that a container could not be announced.
var ErrNoSensor = errors.New("no sensor is running to put the container's rules in force")

type hookRequest struct {
	Announcement
	// Stopped says only that some container has ended.
	Stopped bool
}

type hookReply struct{ Error string }

// The socket lies in a directory that is root's alone.
func hookSocket(runDir string) string { return filepath.Join(runDir, "containers", "hook.sock") }

// announce tells the sensor of a container that is about to start, and returns once its rules are in force.
func announce(runDir string, a Announcement) error {
	err := call(runDir, hookRequest{Announcement: a})
	if errors.Is(err, ErrNoSensor) {
		// By the time a sensor reads this, the container's root is its own.
		a.Late, a.RootFS = true, ""
		return errors.Join(err, remember(runDir, a.ID, a))
	}
	return err
}

func call(runDir string, request hookRequest) error {
	conn, err := net.Dial("unix", hookSocket(runDir))
	if err != nil {
		return ErrNoSensor
	}
	defer conn.Close()
	var reply hookReply
	if err := errors.Join(conn.SetDeadline(time.Now().Add(hookTimeout+time.Second)), json.NewEncoder(conn).Encode(request), json.NewDecoder(conn).Decode(&reply)); err != nil {
		return fmt.Errorf("the sensor did not answer: %w", err)
	}
	if reply.Error != "" {
		return errors.New(reply.Error)
	}
	return nil
}

func (t *Tracker) serveHook() error {
	path := hookSocket(t.options.RunDir)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	_ = os.Remove(path)
	listener, err := net.Listen("unix", path)
	if err != nil {
		return err
	}
	context.AfterFunc(t.ctx, func() { _ = listener.Close() })
	go func() {
		for t.ctx.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				go t.answerHook(conn)
			} else {
				time.Sleep(100 * time.Millisecond)
			}
		}
	}()
	// Those that started while this sensor did.
	t.addRemembered()
	return nil
}

func (t *Tracker) answerHook(conn net.Conn) {
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.ctx, hookTimeout)
	defer cancel()
	var request hookRequest
	err := errors.Join(conn.SetReadDeadline(time.Now().Add(hookTimeout)), json.NewDecoder(conn).Decode(&request))
	if err == nil && request.Stopped {
		t.release(ctx)
	} else if err == nil {
		request.Engine, request.Source = cmp.Or(request.Engine, bareRuntime), viaHook
		t.links.set(request.Engine, viaHook, nil)
		err = t.admit(ctx, request.Announcement)
	}
	var reply hookReply
	if err != nil {
		reply.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(reply)
}
