package command

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"consoled/gateway/session"
	"consoled/internal/config"
	"consoled/ports/text"
)

// A Call is one run of a command. Data goes to Stdout, and everything else to Stderr.
type Call struct {
	// Session is the command's own child session. It is nil for a command that needs no daemon.
	*session.Session
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal is set where the caller has one. Stdin then reads typed lines, and Ctrl-C ends the session.
	Terminal *session.Terminal
	JSON     bool

	Table  Table
	Detail string // for the audit trail; at first, the arguments
}

// Say writes one line for a person to Stderr.
func (c *Call) Say(format string, args ...any) {
	fmt.Fprintln(c.Stderr, text.Safe(fmt.Sprintf(format, args...)))
}

// Finish says what went wrong, if anything, and returns the exit status.
func (c *Call) Finish(err error) int {
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			c.Say("consoled: %s", strings.TrimSuffix(line, "\n"))
		}
	}
	return ExitStatus(err)
}

// Print writes value as JSON where that was asked for, and else plain, which the caller has made safe.
func (c *Call) Print(value any, plain string) error {
	if c.JSON {
		return encode(c.Stdout, value)
	}
	_, err := io.WriteString(c.Stdout, plain)
	return err
}

// Done ends a command that has no data: it returns err, or else reports success.
func (c *Call) Done(err error, format string, args ...any) error {
	switch {
	case err != nil:
		return err
	case c.JSON:
		return encode(c.Stdout, map[string]string{"done": fmt.Sprintf(format, args...)})
	}
	c.Say(format, args...)
	return nil
}

func encode(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Confirm asks a question, and fails unless the answer is yes.
func (c *Call) Confirm(format string, args ...any) error {
	fmt.Fprintf(c.Stderr, "%s [y/N] ", text.Safe(fmt.Sprintf(format, args...)))
	answer := bufio.NewScanner(c.Stdin)
	if answer.Scan(); !strings.HasPrefix(strings.ToLower(strings.TrimSpace(answer.Text())), "y") {
		return errors.New("nothing was done: answer y, or pass --yes")
	}
	return nil
}

// either picks the word for a fact that holds, or does not.
func either(holds bool, yes, no string) string {
	if holds {
		return yes
	}
	return no
}

const (
	// MaxAgentOutput is how much one command prints for an agent.
	MaxAgentOutput = 256 << 10
	// agentRows is how many lines, matches or events an agent gets unless it asks for another number.
	agentRows = 200
)

// rows is how many rows to print: those asked for, or else usual.
func (c *Call) rows(asked uint, usual int) int {
	switch {
	case asked > 0:
		return int(min(asked, 1<<30))
	case c.IsAgent():
		return agentRows
	default:
		return usual
	}
}

type bounded struct {
	io.Writer
	left int
}

func (b *bounded) Write(p []byte) (int, error) {
	n, err := b.Writer.Write(p[:min(len(p), b.left)])
	if b.left -= n; err == nil && n < len(p) {
		err = fmt.Errorf("the output is cut at %s, an agent's limit: ask for less", config.Size(MaxAgentOutput))
	}
	return n, err
}
