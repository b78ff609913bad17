package gateway

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"consoled/gateway/command"
	"consoled/gateway/menu"
	"consoled/gateway/session"
)

// A channel is an SSH session (RFC 4254, section 6): the menu, a port or one command.
type channel struct {
	ssh.Channel
	conn     *conn
	session  *session.Session
	terminal *session.Terminal
	started  bool
	running  sync.WaitGroup
}

const maxEnv = 64

func (c *conn) serveSession(request ssh.NewChannel) {
	accepted, requests, err := request.Accept()
	if err != nil {
		return
	}
	ch := &channel{Channel: accepted, conn: c, session: c.session.Child()}
	// A command that waits for input, or for a client that has stopped reading, must end too.
	context.AfterFunc(ch.session.Context(), func() { time.AfterFunc(2*farewell, func() { ch.Close() }) })
	for r := range requests {
		ok, program := ch.handle(r)
		if _ = r.Reply(ok, nil); program != nil { // a failure ends the requests too
			ch.started = true
			ch.running.Go(func() { ch.run(program) })
		}
	}
	ch.session.End(errDisconnected)
	ch.running.Wait()
}

// handle answers a request, and returns the program that it starts, if any.
func (ch *channel) handle(r *ssh.Request) (ok bool, program func(*command.Call) error) {
	var pty struct {
		Type                         string
		Columns, Rows, Width, Height uint32
		Modes                        string
	}
	var window struct{ Columns, Rows, Width, Height uint32 }
	var env struct{ Name, Value string }
	var exec struct{ Line string }
	is := func(kind string, payload any) bool { return r.Type == kind && ssh.Unmarshal(r.Payload, payload) == nil }
	switch {
	case is("window-change", &window) && ch.terminal != nil:
		ch.terminal.Resize(window.Columns, window.Rows)
	case r.Type == "break": // RFC 4335; the length is the line's own
		return ch.session.Break(), nil
	case r.Type == "signal":
		ch.session.Interrupt()
	case ch.started:
		return false, nil
	case is("pty-req", &pty) && ch.terminal == nil:
		ch.terminal = session.NewTerminal(ch.session.Context(), pty.Type, ch.stdin(), ch)
		ch.terminal.Resize(pty.Columns, pty.Rows)
	case is("env", &env) && len(ch.session.Env) < maxEnv && len(r.Payload) < 1024:
		ch.session.Env = append(ch.session.Env, env.Name+"="+env.Value)
	case is("exec", &exec) && strings.TrimSpace(exec.Line) != "":
		return true, func(call *command.Call) error { return ch.exec(call, exec.Line) }
	case r.Type == "shell" || is("exec", &exec):
		return true, ch.shell
	default:
		return false, nil
	}
	return true, nil
}

func (ch *channel) shell(call *command.Call) error {
	switch {
	case ch.conn.target != "":
		return ch.conn.server.commands.Execute(call, command.Words("attach", "--", ch.conn.target))
	case call.Terminal != nil && !call.IsAgent():
		return menu.Run(call.Session, call.Terminal)
	default:
		call.Say("the menu needs a terminal; log in as %s:PORT for a pipe to a port, or run `help`", call.User)
		return ch.conn.server.commands.Execute(call, command.Words("ports"))
	}
}

func (ch *channel) exec(call *command.Call, line string) error {
	if ch.conn.target != "" {
		return command.Usagef("a login that names a port takes no command: log in as %s, and run `exec %s COMMAND`", call.User, ch.conn.target)
	}
	words, err := command.Split(line)
	if err != nil {
		return err
	}
	return ch.conn.server.commands.Execute(call, words)
}

// run runs the channel's program, and says in this one place why it ended.
func (ch *channel) run(program func(*command.Call) error) {
	s := ch.session
	call := &command.Call{Session: s, Stdin: ch.stdin(), Stdout: ch, Stderr: ch.Stderr()}
	if t := ch.terminal; t != nil {
		call.Terminal, call.Stdin, call.Stdout, call.Stderr = t, t.Lines(s.Context()), session.CRLF{Writer: t}, session.CRLF{Writer: t}
	}
	err := context.Canceled // stands after a panic
	func() {
		defer s.Recover()
		err = program(call)
	}()
	if errors.Is(err, context.Canceled) && s.Context().Err() != nil {
		err = context.Cause(s.Context())
	}
	status := call.Finish(err)
	_ = ch.CloseWrite() // these fail only where the client has gone
	_, _ = ch.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
	ch.Close()
	s.Close()
}

func (ch *channel) stdin() io.Reader {
	if !ch.conn.local() {
		return ch
	}
	return &askedFor{Channel: ch}
}

// askedFor asks a local client for its input before the first read.
type askedFor struct {
	ssh.Channel
	once sync.Once
}

func (a *askedFor) Read(p []byte) (int, error) {
	a.once.Do(func() { _, _ = a.SendRequest(WantStdin, false, nil) }) // the read reports a failure
	return a.Channel.Read(p)
}
