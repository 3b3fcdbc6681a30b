package containers

import (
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
var ErrNoSensor = errors.New("no sensor is running, so the container has no rules of its own until one is")

type hookReply struct{ Error string }

// The socket lies in a directory that is root's alone.
func hookSocket(runDir string) string { return filepath.Join(runDir, "containers", "hook.sock") }

// Announce tells the sensor of a container that is about to start, and returns once its rules are in force.
func Announce(runDir string, a Announcement) error {
	conn, err := net.Dial("unix", hookSocket(runDir))
	if err != nil {
		// By the time a sensor reads this, the container's root is its own.
		a.RootFS = ""
		return errors.Join(ErrNoSensor, remember(runDir, a))
	}
	defer conn.Close()
	var reply hookReply
	if err := errors.Join(conn.SetDeadline(time.Now().Add(hookTimeout+time.Second)), json.NewEncoder(conn).Encode(a), json.NewDecoder(conn).Decode(&reply)); err != nil {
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
	t.addRunning(remembered(t.options.RunDir))
	return nil
}

func (t *Tracker) answerHook(conn net.Conn) {
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.ctx, hookTimeout)
	defer cancel()
	var a Announcement
	err := errors.Join(conn.SetReadDeadline(time.Now().Add(hookTimeout)), json.NewDecoder(conn).Decode(&a))
	if err == nil {
		err = t.admit(ctx, a)
	}
	var reply hookReply
	if err != nil {
		reply.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(reply)
}
