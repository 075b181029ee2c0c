package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/testserver"
)

// shownLines is how much of each log a failed test shows.
const shownLines = 30

// Process is a program that can be stopped and started again. Its output and its log go on across
// restarts. It is killed when the test ends, and it fails the test if it exits unasked.
type Process struct {
	Command
	Name string

	t           testing.TB
	stdout, log string
	cmd         *exec.Cmd // nil while it is stopped
	exited      chan struct{}
}

// NewProcess starts nothing yet.
func NewProcess(t testing.TB, name string, command Command) *Process {
	dir := t.TempDir()
	p := &Process{Command: command, Name: name, t: t, stdout: filepath.Join(dir, "stdout"), log: filepath.Join(dir, "log")}
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			lines := strings.SplitAfter(string(p.read(p.log)), "\n")
			t.Logf("the log of %s ends:\n%s", name, strings.Join(lines[max(0, len(lines)-shownLines):], ""))
		}
	})
	return p
}

// Start does not wait for the program to be ready.
func (p *Process) Start() {
	p.t.Helper()
	if p.cmd != nil {
		p.t.Fatalf("%s is running already", p.Name)
	}
	stdout, log := p.open(p.stdout), p.open(p.log)
	defer stdout.Close()
	defer log.Close()
	// The test's context ends before its cleanups, which would look like an exit unasked.
	cmd, exited := p.prepare(context.WithoutCancel(p.t.Context())), make(chan struct{})
	cmd.Stdout, cmd.Stderr = stdout, log
	if err := cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
	p.cmd, p.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // ProcessState tells the same
	}()
}

// PID is that of the running program.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Kill is kill -9. It returns once the program is gone.
func (p *Process) Kill() {
	p.t.Helper()
	if state := p.end(syscall.SIGKILL); state != nil && state.Exited() {
		p.t.Errorf("%s had exited by itself: %v", p.Name, state)
	}
}

// Stop sends SIGTERM, after which the program must exit with status 0.
func (p *Process) Stop() {
	p.t.Helper()
	if state := p.end(syscall.SIGTERM); state != nil && !state.Success() {
		p.t.Errorf("%s did not stop cleanly: %v", p.Name, state)
	}
}

// Interrupt is Ctrl-C. It returns once the program has exited.
func (p *Process) Interrupt() *os.ProcessState { return p.end(os.Interrupt) }

// Wait returns once the program has exited by itself.
func (p *Process) Wait() *os.ProcessState { return p.end(syscall.Signal(0)) }

func (p *Process) end(signal os.Signal) *os.ProcessState {
	cmd := p.cmd
	if p.cmd = nil; cmd == nil {
		return nil
	}
	_ = cmd.Process.Signal(signal) // it fails only if the program is gone, which its state shows
	select {
	case <-p.exited:
	case <-time.After(patience):
		_ = cmd.Process.Kill()
		<-p.exited
	}
	return cmd.ProcessState
}

// Stdout is the whole lines that the program has printed so far.
func (p *Process) Stdout() []byte { return wholeLines(p.read(p.stdout)) }

// Stderr is what the program has logged so far.
func (p *Process) Stderr() string { return string(p.read(p.log)) }

// Entry is a line of a log in JSON, with the attributes that tests read.
type Entry struct {
	Time        time.Time `json:"time"`
	Schedule    string    `json:"schedule"`
	ScheduleUID string    `json:"schedule_uid"`
	RoundMs     int64     `json:"round_ms"`
}

// Logged returns the entries with this message.
func (p *Process) Logged(message string) (entries []Entry) {
	for line := range bytes.Lines(p.read(p.log)) {
		// A kill can cut a line short.
		if bytes.Contains(line, []byte(`"msg":"`+message+`"`)) && json.Valid(line) {
			entries = append(entries, Lines[Entry](p.t, line)...)
		}
	}
	return entries
}

// StartUntil starts the program and waits until it logs the message anew.
func (p *Process) StartUntil(message string) {
	p.t.Helper()
	before := len(p.Logged(message))
	p.Start()
	testserver.Eventually(p.t, func() error {
		select {
		case <-p.exited:
			p.t.Fatalf("%s exited before it logged %q", p.Name, message)
		default:
		}
		if len(p.Logged(message)) == before {
			return fmt.Errorf("%s has not logged %q", p.Name, message)
		}
		return nil
	})
}

func (p *Process) open(path string) *os.File {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		p.t.Fatal(err)
	}
	return file
}

func (p *Process) read(path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		p.t.Fatal(err)
	}
	return data
}

func wholeLines(data []byte) []byte { return data[:bytes.LastIndexByte(data, '\n')+1] }
