package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/creack/pty"

	"consoled/gateway"
)

// waitSections are what people wait for, beyond the streams themselves.
func waitSections() []section {
	past, typist := new(archives), new(tioPaste)
	return []section{
		{"search", past.search}, {"history", past.browse},
		{"scripts", scripts}, {"xmodem", transfers}, {"exec", execs}, {"send", typist.sends},
		{"screens", screens}, {"text", textTools}, {"card", card}, {"scale", scale},
	}
}

// A door is a way to run a consoled command. Its times include starting the client and logging in.
type door struct {
	name    string
	command func(s *server, args ...string) *exec.Cmd
}

func doors() []door { return []door{{"SSH", (*server).remote}, {"local", (*server).local}} }

// remote is a consoled command through OpenSSH's client.
func (s *server) remote(args ...string) *exec.Cmd {
	cmd := exec.Command("ssh", "-F", "none", "-i", filepath.Join(s.dir, "key"), "-p", s.port("ssh"), "-o", "IdentityAgent=none",
		"-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null", "-o", "LogLevel=error", "ann@127.0.0.1")
	if line, _ := json.Marshal(args); args[0] != "menu" { // strings always marshal
		cmd.Args = append(cmd.Args, string(line))
	}
	return cmd
}

// prepared is a contender that has something done before it starts.
func prepared(c contender, prepare func(*server) error) contender {
	start := c.start
	c.start = func(s *server) error { return errors.Join(prepare(s), start(s)) }
	return c
}

// ready waits for consoled to take logins.
func (s *server) ready() error {
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		client, err := gateway.DialLocal(filepath.Dir(s.recordings))
		if err == nil {
			return client.Close()
		} else if time.Now().After(deadline) {
			return err
		}
	}
}

// restart returns how many ms consoled takes to start again.
func (s *server) restart() (float64, error) {
	err := s.ready()
	s.close()
	began := time.Now()
	err = errors.Join(err, s.startConsoled(), s.ready())
	return millisSince(began), err
}

func millisSince(t time.Time) float64 { return time.Since(t).Seconds() * 1000 }

// A run is what a program printed, and when.
type run struct {
	began       time.Time
	first, last float64 // ms to its first output, and to its end
	lines       int
}

func (r *run) Write(p []byte) (int, error) {
	if r.first == 0 {
		r.first = millisSince(r.began)
	}
	r.lines += bytes.Count(p, []byte("\n"))
	return len(p), nil
}

func timed(cmd *exec.Cmd) (run, error) {
	var said strings.Builder
	r := run{began: time.Now()}
	cmd.Stdout, cmd.Stderr = &r, &said
	if err := cmd.Run(); err != nil {
		return r, fmt.Errorf("%s: %w: %s", cmd, err, &said)
	}
	r.last = millisSince(r.began)
	return r, nil
}

// typical returns the median ms of several runs of a quick command, which must print something.
func typical(command func() *exec.Cmd) (float64, error) {
	var took []float64
	for range 5 {
		r, err := timed(command())
		if err != nil {
			return 0, err
		} else if r.lines == 0 {
			return 0, fmt.Errorf("%s printed nothing", command())
		}
		took = append(took, r.last)
	}
	return quantile(took, 0.5), nil
}

type closer func() error

func (c closer) Close() error { return c() }

// open runs a client on a terminal or on pipes, until the server hangs up.
func (s *server) open(cmd *exec.Cmd, terminal bool) (*watcher, error) {
	var client struct {
		io.Reader
		io.Writer
	}
	if terminal {
		cmd.Env = append(cmd.Environ(), "TERM=xterm-256color")
		screen, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 55, Cols: 160})
		if err != nil {
			return nil, err
		}
		client.Reader, client.Writer, s.clients = screen, screen, append(s.clients, screen)
	} else {
		client.Writer, _ = cmd.StdinPipe() // these fail only after the start
		client.Reader, _ = cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			return nil, err
		}
	}
	s.clients = append(s.clients, closer(func() error { return errors.Join(cmd.Process.Kill(), cmd.Wait()) }))
	return watch(client, 0), nil
}

// press types keys, and waits for a screen to show some text.
func (w *watcher) press(keys, want string) error {
	if _, err := io.WriteString(w, keys); err != nil {
		return err
	}
	for shown := ""; !strings.Contains(ansi.Strip(shown), want); shown += string(w.take()) {
		select {
		case <-w.arrived:
		case <-time.After(patience):
			return fmt.Errorf("no %q in %q", want, ansi.Strip(shown))
		}
	}
	return nil
}

// take returns what has arrived, and forgets it.
func (w *watcher) take() (got []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	got, w.got = w.got, nil
	return got
}

// menu opens the menu, and returns how many ms it took to show.
func (s *server) menu(d door) (*watcher, float64, error) {
	began := time.Now()
	w, err := s.open(d.command(s, "menu"), true)
	if err == nil {
		err = w.press("", "quit")
	}
	return w, millisSince(began), err
}
