package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"consoled/gateway"
	"consoled/gateway/command"
)

func (s State) dial() (*ssh.Client, error) {
	dir := s.own()
	if _, err := os.Stat(filepath.Join(dir, gateway.SocketName)); err != nil && s == "" {
		if _, err := os.Stat(systemState); err == nil { // only where a service has been installed
			dir = systemState
		}
	}
	client, err := gateway.DialLocal(dir)
	switch {
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("no permission to reach the daemon in %s: use sudo", dir)
	case errors.Is(err, os.ErrNotExist) || errors.Is(err, unix.ECONNREFUSED):
		return nil, fmt.Errorf("no daemon is running in %s: start it with `consoled serve`, or name its directory with --state", dir)
	case err != nil:
		return nil, fmt.Errorf("cannot reach the daemon in %s: %w", dir, err)
	}
	return client, nil
}

// run has the daemon run a command or, with no arguments, show the menu.
func (s State) run(args []string, interactive bool) error {
	client, err := s.dial()
	if err != nil {
		return err
	}
	return runOn(client, args, interactive)
}

// portNames lists the ports, or nothing where the daemon cannot be asked.
func (s State) portNames() (names []string) {
	client, err := s.dial()
	if err != nil {
		return nil
	}
	defer client.Close()
	var listed []struct{ Name string }
	if session, err := client.NewSession(); err == nil {
		output, _ := session.Output("ports --json")
		_ = json.Unmarshal(output, &listed)
	}
	for _, port := range listed {
		names = append(names, port.Name)
	}
	return names
}

func onTerminal() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
}

// runOn joins this process to one session of client, and closes that. An interactive one gets the terminal, if there is one.
func runOn(client *ssh.Client, args []string, interactive bool) error {
	defer client.Close()
	ch, requests, err := client.OpenChannel("session", nil)
	if refusal := new(ssh.OpenChannelError); errors.As(err, &refusal) {
		return errors.New(refusal.Message)
	} else if err != nil {
		return err
	}
	// The channel's end reports any failure of these.
	request := func(kind string, payload any) { _, _ = ch.SendRequest(kind, false, ssh.Marshal(payload)) }
	sendStdin := sync.OnceFunc(func() {
		_, _ = io.Copy(ch, os.Stdin)
		_ = ch.CloseWrite()
	})
	for _, name := range []string{"LANG", "LC_ALL", "LC_MESSAGES", "NO_COLOR", "COLORTERM"} {
		if value := os.Getenv(name); value != "" {
			request("env", struct{ Name, Value string }{name, value})
		}
	}
	if interactive && onTerminal() {
		restore, err := lendTerminal(request)
		if err != nil {
			return err
		}
		defer restore()
		go sendStdin()
	}
	if line, _ := json.Marshal(args); len(args) > 0 { // strings always marshal
		request("exec", struct{ Line []byte }{line})
	} else {
		_, _ = ch.SendRequest("shell", false, nil) // ssh.Marshal panics on an empty struct
	}

	var output sync.WaitGroup
	var unwritten error
	output.Go(func() { _, _ = io.Copy(os.Stderr, ch.Stderr()) })
	output.Go(func() {
		if _, unwritten = io.Copy(os.Stdout, ch); unwritten != nil {
			client.Close()
		}
	})
	result := errors.New("the daemon has gone")
	for r := range requests {
		var exit struct{ Status uint32 }
		if r.Type == gateway.WantStdin {
			go sendStdin()
		} else if r.Type == "exit-status" && ssh.Unmarshal(r.Payload, &exit) == nil {
			result = command.Exit(exit.Status)
		}
	}
	output.Wait()
	return cmp.Or(unwritten, result)
}

// lendTerminal makes this process's terminal the session's, and follows its size.
func lendTerminal(request func(kind string, payload any)) (restore func(), err error) {
	fd := int(os.Stdin.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	request("pty-req", struct {
		Type  string
		Size  [16]byte
		Modes string
	}{Type: os.Getenv("TERM"), Modes: "\x00"})
	resize := func() {
		columns, rows, _ := term.GetSize(fd) // zeros mean the usual size
		request("window-change", struct{ Columns, Rows, Width, Height uint32 }{Columns: uint32(columns), Rows: uint32(rows)})
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, unix.SIGWINCH)
	resize()
	go func() {
		for range resized {
			resize()
		}
	}()
	return func() { _ = term.Restore(fd, before) }, nil // fails only where the terminal has gone
}
