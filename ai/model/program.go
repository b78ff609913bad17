package model

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"consoled/internal/config"
)

const (
	maxEventLine = 8 * MaxReply
	maxStderr    = 4 << 10
	// exitGrace is how long a killed program's children may keep its pipes open.
	exitGrace = time.Second
)

// A cli describes a vendor's command-line agent, used as a model and nothing more.
type cli struct {
	name, title, vendor string
	keyVariable         string
	// invoke returns the arguments and extra environment. It may write files in dir.
	invoke func(profile config.Profile, system, dir string) (args, env []string, err error)
	// read takes the program's lines until the reply is whole. It returns io.EOF if they end first.
	read func(lines *bufio.Scanner, add func(string) error) error
}

type program struct {
	cli
	profile config.Profile
}

func (c cli) with(profile config.Profile) (_ completer, err error) {
	if profile.BaseURL != "" {
		c.vendor, err = origin(profile.BaseURL)
	}
	return program{c, profile}, err
}

func (p program) Destination() string { return p.vendor + ", through " + p.title }

func (p program) complete(ctx context.Context, key string, request Request, add func(string) error) error {
	// An empty directory has no project configuration to find.
	dir, err := os.MkdirTemp("", "consoled-model-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	args, env, err := p.invoke(p.profile, request.system()+"\nThe input is the conversation so far, as JSON. Reply to its last message.", dir)
	if err != nil {
		return err
	}
	if key != "" {
		env = append(env, p.keyVariable+"="+key)
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var stderr tail
	cmd := exec.CommandContext(ctx, cmp.Or(p.profile.Program, p.name), args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = dir, append(inherited(), env...), transcript(request), &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = exitGrace
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot run %s; install it, or give its path as program in the profile: %w", p.title, err)
	}
	context.AfterFunc(ctx, func() { stdout.Close() })
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, maxEventLine)
	if err = p.read(lines, add); errors.Is(lines.Err(), bufio.ErrTooLong) {
		err = errTooLong
	}
	if err == nil {
		defer time.AfterFunc(exitGrace, stop).Stop() // let it save a refreshed login
	} else if !errors.Is(err, io.EOF) {
		stop()
	}
	if exit := cmd.Wait(); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s ended without a reply (%w): %s", p.title, cmp.Or(exit, io.EOF), stderr.lastLine())
	}
	return err
}

func transcript(request Request) io.Reader {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(request.messages()) // strings cannot fail
	return &text
}

// inherited is the part of the daemon's environment that a program needs to find its login and the network.
func inherited() (env []string) {
	for _, name := range strings.Fields(`HOME PATH USER LANG TMPDIR CLAUDE_CONFIG_DIR CODEX_HOME SSL_CERT_FILE
		NODE_EXTRA_CA_CERTS HTTPS_PROXY HTTP_PROXY NO_PROXY https_proxy http_proxy no_proxy`) {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-maxStderr):]
	return len(p), nil
}

func (t *tail) lastLine() []byte {
	text := bytes.TrimSpace(*t)
	return text[bytes.LastIndexByte(text, '\n')+1:]
}
