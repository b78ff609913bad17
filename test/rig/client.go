package rig

import (
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
)

func userOf(login string) string {
	return strings.ToLower(strings.FieldsFunc(login, func(r rune) bool { return r == ':' || r == '+' })[0])
}

// TryDial logs in, by default with the key of the login's user.
func (r *Rig) TryDial(login string, methods ...ssh.AuthMethod) (*ssh.Client, error) {
	if len(methods) == 0 {
		methods = append(methods, ssh.PublicKeys(Key(userOf(login))))
	}
	client, err := ssh.Dial("tcp", r.Addr().String(), &ssh.ClientConfig{User: login, Auth: methods, HostKeyCallback: ssh.FixedHostKey(r.HostKey.Signer().PublicKey())})
	if err == nil {
		r.t.Cleanup(func() { client.Close() })
	}
	return client, err
}

// Dial logs in.
func (r *Rig) Dial(login string) *ssh.Client {
	r.t.Helper()
	client, err := r.TryDial(login)
	Check(r.t, err)
	return client
}

// A Client is one running SSH session. Its Buffer is the screen, or stdout.
type Client struct {
	*Buffer
	Stderr  *Buffer
	Stdin   io.WriteCloser
	Session *ssh.Session
	Conn    *ssh.Client
}

// Open starts a command, or a shell where command is empty, with a terminal of that type, if any, at 80 by 24.
// env is pairs of names and values.
func Open(t testing.TB, conn *ssh.Client, terminal, command string, env ...string) *Client {
	t.Helper()
	session, err := conn.NewSession()
	Check(t, err)
	c := &Client{Buffer: NewBuffer(t), Stderr: NewBuffer(t), Session: session, Conn: conn}
	session.Stdout, session.Stderr = c.Buffer, c.Stderr
	c.Stdin, err = session.StdinPipe()
	Check(t, err)
	for ; len(env) > 0; env = env[2:] {
		Check(t, session.Setenv(env[0], env[1]))
	}
	if terminal != "" {
		Check(t, session.RequestPty(terminal, 24, 80, nil))
	}
	if command == "" {
		Check(t, session.Shell())
	} else {
		Check(t, session.Start(command))
	}
	return c
}

// Terminal is `ssh -t LOGIN@host COMMAND`.
func (r *Rig) Terminal(login, command string) *Client {
	r.t.Helper()
	return Open(r.t, r.Dial(login), "xterm-256color", command)
}

// Attach is Terminal for a login that names a port, and returns after the banner.
func (r *Rig) Attach(login string) *Client {
	r.t.Helper()
	c := r.Terminal(login, "")
	c.Expect("helps]\r\n")
	return c
}

// Pipe is `ssh -T LOGIN@host COMMAND`.
func (r *Rig) Pipe(login, command string) *Client {
	r.t.Helper()
	return Open(r.t, r.Dial(login), "", command)
}

// Send types keys.
func (c *Client) Send(keys string) {
	c.t.Helper()
	_, err := io.WriteString(c.Stdin, keys)
	Check(c.t, err)
}

// A Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Wait waits for the session's end, and closes its connection.
func (c *Client) Wait() Result {
	c.t.Helper()
	defer c.Conn.Close()
	ended := make(chan error, 1)
	go func() { ended <- c.Session.Wait() }()
	var err error
	select {
	case err = <-ended:
	case <-time.After(3 * Patience): // a whole command is many waits
		c.t.Fatalf("the session does not end; it printed %q and %q", c.Buffer, c.Stderr)
	}
	result := Result{Stdout: c.String(), Stderr: c.Stderr.String()}
	var exit *ssh.ExitError
	if errors.As(err, &exit) {
		result.Status = exit.ExitStatus()
	} else if err != nil {
		c.t.Fatalf("%v, after %+v", err, result)
	}
	return result
}

// Run is `ssh LOGIN@host COMMAND`, with any input.
func (r *Rig) Run(login, command string, input ...string) Result {
	r.t.Helper()
	c := r.Pipe(login, command)
	go func() {
		_, _ = io.WriteString(c.Stdin, strings.Join(input, "")) // a command need not read it
		c.Stdin.Close()
	}()
	return c.Wait()
}

// Must is Run for a command that must succeed, and returns its stdout.
func (r *Rig) Must(login, command string, input ...string) string {
	r.t.Helper()
	result := r.Run(login, command, input...)
	if result.Status != 0 {
		r.t.Fatalf("%s as %s: %+v", command, login, result)
	}
	return result.Stdout
}

// Fails is Run for a command that must end with status, and say why.
func (r *Rig) Fails(login, command string, status int, why string, input ...string) {
	r.t.Helper()
	if result := r.Run(login, command, input...); result.Status != status || !strings.Contains(result.Stderr, why) {
		r.t.Errorf("%s as %s: got %+v, want the status %d and %q", command, login, result, status, why)
	}
}

// JSON is Must with --json.
func JSON[T any](r *Rig, login, command string) (value T) {
	r.t.Helper()
	Check(r.t, json.Unmarshal([]byte(r.Must(login, command+" --json")), &value))
	return value
}

// Local is `consoled ARGS` on the server.
func (r *Rig) Local(args ...string) Result {
	r.t.Helper()
	return Finish(r.t, Consoled(r.t, append([]string{"--state", r.StateDir}, args...)...))
}

// Finish runs a program, with any input, to its end.
func Finish(t testing.TB, cmd *exec.Cmd, input ...string) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(strings.Join(input, "")), &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		Check(t, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}
