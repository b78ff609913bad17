package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"consoled/gateway/session"
	"consoled/internal/config"
	"consoled/ports"
	"consoled/ports/drive"
)

const (
	// longestRun bounds an exec or a wait that was given no timeout.
	longestRun = 10 * time.Minute
	// MaxJSONOutput is how much of a device's output exec holds to print as one JSON value.
	MaxJSONOutput = 16 << 20
)

func scriptCommands() Table {
	return Table{
		{
			Name: "exec", Summary: "Run a command at the device's prompt, and print only its output. An agent's command waits for approval.",
			Examples: []string{"core1 show ip interface brief", "core1 --timeout 20m show tech-support", "srv1 --stdin < commands.txt"},
			Need:     session.Propose, New: Of[execute],
		},
		{
			Name: "send", Summary: "Paste stdin as fast as the device takes it. It stops at the first line that is rejected or garbled.",
			Examples: []string{"core1 < core1.cfg", "core1 --from 118 --keep-going < core1.cfg"}, Need: session.Type, New: Of[send],
		},
		{
			Name: "wait", Summary: "Wait for new output that matches, and print its line.",
			Examples: []string{"srv1 login:", "core1 --timeout 2m LINK-3-UPDOWN.*to up"}, Need: session.Read, New: Of[wait],
		},
		{
			Name: "catch", Summary: "Stop the next boot in its bootloader. It holds the keyboard until then.",
			Examples: []string{"core1", "core1 --cycle", "srv1 --key esc --on GRUB"}, Need: session.Type, New: Of[catch],
		},
	}
}

// AtPrompt is the flags of a command that types at a prompt.
type AtPrompt struct {
	Prompt config.Regexp `people:"" placeholder:"REGEX" help:"The prompt of a device that no dialect knows."`
	Wake   bool          `people:"" help:"First send a return if the device's state is not known. A return can confirm a reload."`
}

// drive holds the port's keyboard while job runs.
func (a AtPrompt) drive(c *Call, p *ports.Port, doing string, patience config.Duration, job func(*drive.Driver) error) error {
	client, err := c.Hold(p, ports.Script, doing)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Send(c.Context(), nil); err != nil { // an unplugged port is not merely silent
		return err
	}
	d := c.Driver(client, a.Prompt.Regexp)
	d.Patience = cmp.Or(time.Duration(patience), d.Patience)
	if a.Wake {
		c.Audit(doing, p.Name(), "--wake")
		err = d.Wake(c.Context())
	}
	if err == nil {
		err = job(d)
	}
	if notReady, ok := errors.AsType[*drive.NotReadyError](err); ok && notReady.Wakeable() && !a.Wake {
		return fmt.Errorf("%w; --wake sends a return first, and --prompt describes its prompt", err)
	}
	return err
}

// readLines reads the lines to type from stdin.
func readLines(c *Call) ([]string, error) {
	if c.Terminal != nil {
		c.Say("type or paste the lines, and then Ctrl-D")
	}
	lines, err := drive.ReadLines(c.Stdin)
	if err == nil && !slices.ContainsFunc(lines, func(line string) bool { return !isBlank(line) }) {
		err = Usagef("stdin is empty: give the lines with < FILE")
	}
	return lines, err
}

func isBlank(line string) bool { return strings.TrimSpace(line) == "" }

// An outcome is the part of a script's JSON that says how it ended.
type outcome struct {
	Port  string `json:"port"`
	Error string `json:"error,omitempty"`
}

func outcomeOf(p *ports.Port, err error) outcome {
	if err != nil {
		return outcome{p.Name(), err.Error()}
	}
	return outcome{Port: p.Name()}
}

type execute struct {
	OnPort
	Command string          `arg:"" optional:"" phrase:"" help:"The command line."`
	Stdin   bool            `help:"Read commands from stdin, one a line, where no shell can change their quotes."`
	Timeout config.Duration `placeholder:"30s" help:"How long each command may take. Default: 10m, and 30s of silence."`
	Why     string          `help:"For an agent: the reason that the approver sees."`
	AtPrompt
}

func (e *execute) Run(c *Call) error {
	p, err := c.Port(e.Port)
	if err != nil {
		return err
	}
	lines := []string{e.Command}
	switch {
	case e.Stdin == !isBlank(e.Command):
		return Usagef("give either a command or --stdin; `help exec` has examples")
	case strings.ContainsAny(e.Command, "\r\n") && !c.IsAgent(): // the guard refuses an agent's
		return Usagef("the command has several lines: give those with --stdin")
	case e.Stdin:
		if lines, err = readLines(c); err != nil {
			return err
		}
		lines = slices.DeleteFunc(lines, isBlank)
	}
	if !c.IsAgent() {
		return e.print(c, p, lines)
	}
	if e.Wake || e.Prompt.Regexp != nil {
		return fmt.Errorf("%w: only a person may pass --wake or --prompt", session.ErrDenied)
	}
	return agentExec(c, p, lines, e.Why, cmp.Or(time.Duration(e.Timeout), drive.DefaultPatience))
}

func (e *execute) print(c *Call, p *ports.Port, lines []string) error {
	var held heldOutput
	out := c.Stdout
	if c.JSON {
		out = &held
	}
	err := e.drive(c, p, "exec", e.Timeout, func(d *drive.Driver) error {
		for i, line := range lines {
			c.Audit("exec", p.Name(), c.Redactor.Text(line))
			ctx, cancel := within(c, cmp.Or(time.Duration(e.Timeout), longestRun), "the command may still be running")
			err := d.Exec(ctx, line, out)
			if cancel(); err != nil && len(lines) > 1 {
				return fmt.Errorf("command %d: %w", i+1, err)
			} else if err != nil {
				return err
			}
		}
		return nil
	})
	return cmp.Or(err, c.Print(struct {
		outcome
		Output string `json:"output"`
	}{outcomeOf(p, err), held.String()}, ""))
}

// within is the command's context with a time limit, whose error ends with what that means.
func within(c *Call, limit time.Duration, meaning string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(c.Context(), limit, fmt.Errorf("%w after %v: %s", drive.ErrTimeout, config.Duration(limit), meaning))
}

type heldOutput struct{ text strings.Builder }

func (h *heldOutput) String() string { return h.text.String() }

func (h *heldOutput) Write(p []byte) (int, error) {
	if h.text.Len()+len(p) > MaxJSONOutput {
		return 0, fmt.Errorf("the output is cut at %s, the limit with --json", config.Size(MaxJSONOutput))
	}
	return h.text.Write(p)
}
