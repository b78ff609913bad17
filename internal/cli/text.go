package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/term"

	"consoled/ai/guard/risk"
	"consoled/gateway/command"
	"consoled/internal/config"
	"consoled/ports/dialect"
	"consoled/ports/redact"
	"consoled/ports/text"
	"consoled/ports/track"
)

func textCommands() command.Table {
	return command.Table{
		{
			Name: "risk", Summary: "Rate a command as the guard would.", New: command.Of[rate],
			Examples: []string{"--platform ios -- wr er", "--platform junos --mode config --json -- delete interfaces"},
		},
		{Name: "redact", Summary: "Copy stdin to stdout without its secrets.", Examples: []string{"< running-config.txt"}, New: command.Of[redactText]},
		{Name: "annotate", Summary: "Read a saved console log on stdin, and list its device, state and events.", Examples: []string{"< putty.log"}, New: command.Of[annotate]},
		{Name: "hash-password", Summary: "Read a password on stdin, and print a hash for password_hash.", Examples: []string{""}, New: command.Of[hashPassword]},
	}
}

// PlatformFlag chooses a dialect.
type PlatformFlag struct {
	ConfigFlag
	Platform string `placeholder:"NAME" help:"The device's platform, such as ios, junos or linux. Default: any."`
}

func (f *PlatformFlag) dialects() (*dialect.Set, error) {
	set, err := f.source().Dialects()
	if err != nil {
		return nil, err
	}
	if f.Platform = strings.ToLower(f.Platform); f.Platform == "unknown" {
		f.Platform = ""
	}
	if err := set.Check(f.Platform); err != nil {
		return nil, command.Usagef("%v", err)
	}
	return set, nil
}

type rate struct {
	Command string `arg:"" phrase:"" help:"The line to rate."`
	PlatformFlag
	Mode string `enum:"exec,config,bootloader" default:"exec" placeholder:"MODE" help:"Where it is typed: exec (the default), config or bootloader."`
}

func (r *rate) Run(c *command.Call) error {
	set, err := r.dialects()
	if err != nil {
		return err
	}
	rating := risk.Rate(set, r.Platform, dialect.State(r.Mode), r.Command)
	return c.Print(rating, fmt.Sprintf("%s: %s\n", rating.Level, rating.Reason))
}

type redactText struct{ ConfigFlag }

// maxRedactLine bounds the memory for one line of redact's input.
const maxRedactLine = 16 << 20

func (r *redactText) Run(c *command.Call) error {
	set, err := r.source().Dialects()
	if err != nil {
		return err
	}
	in := bufio.NewScanner(text.Decode(c.Stdin))
	in.Buffer(nil, maxRedactLine)
	in.Split(linesWithEnds)
	c.JSON = false
	return command.PrintEach(c, func(yield func(string, error) bool) {
		for in.Scan() {
			if !yield(in.Text(), nil) {
				return
			}
		}
		if err := in.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield("", fmt.Errorf("a line is over %s, so this is not console text", config.Size(maxRedactLine)))
		} else if err != nil {
			yield("", err)
		}
	}, true, redact.New(set, nil).Stream().Line)
}

// linesWithEnds is bufio.ScanLines for a copy, which must keep each line's end as it is.
func linesWithEnds(data []byte, atEOF bool) (int, []byte, error) {
	n, _, err := bufio.ScanLines(data, atEOF)
	if n == 0 {
		return 0, nil, err
	}
	return n, data[:n], err
}

type annotate struct{ PlatformFlag }

func (a *annotate) Run(c *command.Call) error {
	set, err := a.dialects()
	if err != nil {
		return err
	}
	report, err := track.Annotate(set, c.Stdin, a.Platform)
	if err != nil {
		return err
	}
	var events [][]string
	for _, e := range report.Events {
		events = append(events, []string{"", string(e.Kind), e.Note})
	}
	return c.Print(report, command.Columns(
		[]string{"platform", cmp.Or(report.Platform, "unknown")}, []string{"state", cmp.Or(string(report.State), "unknown")},
		[]string{"hostname", cmp.Or(report.Hostname, "unknown")}, []string{"events", fmt.Sprint(len(events))},
	)+command.Columns(events...))
}

type hashPassword struct{}

func (*hashPassword) Run(c *command.Call) (err error) {
	var password []byte
	if fd := int(os.Stdin.Fd()); term.IsTerminal(fd) {
		fmt.Fprint(c.Stderr, "Password: ")
		password, err = term.ReadPassword(fd)
		fmt.Fprintln(c.Stderr)
	} else {
		password, err = config.ReadText(c.Stdin)
	}
	if password = []byte(strings.TrimRight(string(password), "\r\n")); err != nil || len(password) == 0 {
		return cmp.Or(err, errors.New("the password is empty"))
	}
	hash, err := bcrypt.GenerateFromPassword(password, bcrypt.DefaultCost)
	if err != nil {
		return err
	}
	return c.Print(string(hash), string(hash)+"\n")
}
