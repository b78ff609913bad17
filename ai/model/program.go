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

// errFinished is how a program's event says that the reply is whole.
var errFinished = errors.New("finished")

// A cli describes a vendor's command-line agent, used as a model and nothing more.
type cli struct {
	name, title, vendor string
	keyVariable         string
	// invoke returns the arguments and extra environment. It may write files in dir.
	invoke func(profile config.Profile, system, dir string) (args, env []string, err error)
	// read takes one line of the program's output.
	read func(line []byte, add func(string) error) error
}

type program struct {
	cli
	profile config.Profile
}

func (c cli) with(profile config.Profile) (completer, error) { return program{c, profile}, nil }

func (p program) destination() string {
	return fmt.Sprintf("%s, through %s", cmp.Or(p.profile.BaseURL, p.vendor), p.title)
}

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
	err = p.follow(stdout, add)
	if errors.Is(err, errFinished) {
		err = nil
		defer time.AfterFunc(exitGrace, stop).Stop() // let it save a refreshed login
	} else if !errors.Is(err, io.EOF) {
		stop()
	}
	if exit := cmd.Wait(); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s ended without a reply (%w): %s", p.title, cmp.Or(exit, io.EOF), stderr.lastLine())
	}
	return err
}

func (p program) follow(stdout io.Reader, add func(string) error) error {
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, maxEventLine)
	for lines.Scan() {
		if err := p.read(lines.Bytes(), add); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errTooLong
	}
	return cmp.Or(lines.Err(), io.EOF)
}

// transcript is the conversation as JSON with no literal "@": even with its tools off,
// Claude Code uploads the file that "@/some/path" names, and a device could print that.
func transcript(request Request) io.Reader {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(request.messages()) // strings cannot fail
	return bytes.NewReader(bytes.ReplaceAll(text.Bytes(), []byte("@"), []byte(`\u0040`)))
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
