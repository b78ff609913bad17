// Package command owns the one table of commands behind SSH, the local socket, the menu and MCP.
// An entry gets its parsing, help, permission, audit record and, for agents, its bound from here.
package command

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"consoled/gateway/session"
	"consoled/internal/config"
)

// A Command is one entry of a Table.
type Command struct {
	Name     string // one word or two
	Summary  string
	Examples []string      // without the name
	Need     session.Right // empty for a command that needs no daemon
	Audited  bool          // each run is an entry of the audit trail
	AllKeys  bool          // Ctrl-C at a terminal is a key for the command, and does not end it
	// New returns a struct whose kong tags give the flags and arguments. A last argument with the
	// tag phrase takes the rest of the line, since ssh drops the quotes around it.
	// A flag with the tag people is of no use to an agent, so MCP does not offer it.
	New func() Runner
}

// A Runner is a command with its arguments filled in.
type Runner interface{ Run(*Call) error }

// Of is Command.New for a T that starts out zero.
func Of[T any, P interface {
	*T
	Runner
}]() Runner {
	return P(new(T))
}

// A Table is the commands that a door offers.
type Table []Command

// All lists this package's commands in the order of the help.
func All(version string) Table {
	return slices.Concat(
		portCommands(),
		consoleCommands(),
		scriptCommands(),
		historyCommands(),
		observerCommands(),
		recordingCommands(),
		transferCommands(),
		powerCommands(),
		userCommands(),
		serverCommands(),
		helpCommands(version),
	)
}

// Find returns the command that words begin with, and the words that follow its name.
func (t Table) Find(words []Word) (Command, []Word, error) {
	if len(words) > 0 && words[0].Text == "--json" {
		command, rest, err := t.Find(words[1:])
		return command, slices.Concat(words[:1], rest), err
	}
	for n := min(2, len(words)); n > 0; n-- {
		name := strings.Join(texts(words[:n]), " ")
		if i := slices.IndexFunc(t, func(c Command) bool { return strings.EqualFold(c.Name, name) }); i >= 0 {
			return t[i], words[n:], nil
		}
	}
	if len(words) == 0 {
		return Command{}, nil, Usagef("no command; `help` lists them")
	}
	if family := t.family(words[0].Text); len(family) > 0 {
		return Command{}, nil, Usagef("use one of: %s", strings.Join(family.names(), ", "))
	}
	return Command{}, nil, Usagef("no command %q; %s", words[0].Text, config.Suggest(words[0].Text, t.names()))
}

// family lists the commands whose name is, or begins with, name.
func (t Table) family(name string) Table {
	return slices.DeleteFunc(slices.Clone(t), func(c Command) bool { return !strings.HasPrefix(c.Name+" ", strings.ToLower(name)+" ") })
}

func (t Table) names() (names []string) {
	for _, c := range t {
		names = append(names, c.Name)
	}
	return names
}

// Execute runs the command that words spell.
func (t Table) Execute(c *Call, words []Word) error {
	c.Table = t
	if len(words) > 0 {
		if name, isFlag := map[string]string{"--help": "help", "-h": "help", "--version": "version"}[words[0].Text]; isFlag {
			words = slices.Concat(Words(name), words[1:])
		}
	}
	command, words, err := t.Find(words)
	if err != nil {
		return err
	}
	runner, asJSON, err := command.Parse(words)
	if errors.Is(err, errHelp) {
		return c.Print(command.Describe(), command.Describe().String())
	}
	if err := cmp.Or(c.admit(command), err); err != nil {
		return err
	}
	if c.Terminal != nil && !command.AllKeys {
		c.Terminal.OnInterrupt(c.Interrupt)
	}
	c.JSON, c.Detail = c.JSON || asJSON, strings.Join(texts(words), " ")
	if err = runner.Run(c); command.Audited {
		c.audit(command.Name, err)
	}
	return err
}

var errHelp = errors.New("help was asked for")

// Parse fills the command in from the words that follow its name.
func (c Command) Parse(words []Word) (runner Runner, asJSON bool, err error) {
	runner, common := c.New(), commonFlags{}
	parser := newParser(c.Name, runner, &common)
	flags, args := arguments(parser.Model.Node, words)
	if slices.Contains(flags, "--help") || slices.Contains(flags, "-h") {
		return nil, false, errHelp
	}
	if _, err := parser.Parse(append(flags, args...)); err != nil {
		return nil, false, Usagef("%v; `help %s` has examples", err, c.Name)
	}
	return runner, common.JSON, nil
}

// audit records a failure too, since a change can be in force and yet not be saved.
func (c *Call) audit(action string, err error) {
	var names []string
	for _, p := range c.Granted() {
		names = append(names, p.Name())
	}
	if err != nil {
		c.Detail += " (failed)"
	}
	c.Audit(action, strings.Join(names, ","), c.Detail)
}

func (c *Call) admit(command Command) error {
	if command.Need == "" || c.Session == nil {
		return nil
	}
	if err := c.Require(command.Need); err != nil {
		c.Audit("denied", "", command.Name)
		return err
	}
	if c.IsAgent() && command.Name != "mcp" { // whose every tool comes back through here
		c.Stdout = &bounded{Writer: c.Stdout, left: MaxAgentOutput}
	}
	return nil
}

type commonFlags struct {
	JSON bool `help:"Print JSON."`
}

func newParser(name string, runner Runner, common *commonFlags) *kong.Kong {
	return kong.Must(runner, kong.Name(name), kong.Embed(common), kong.NoDefaultHelp(),
		kong.Exit(func(int) {}), kong.Writers(io.Discard, io.Discard))
}

// Grammar returns the command's flags and arguments.
func (c Command) Grammar() *kong.Node { return newParser(c.Name, c.New(), new(commonFlags)).Model.Node }

// usageError is a mistake in how a command was spelled.
type usageError struct{ error }

// Usagef makes an error that gives the exit status 2.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Exit is the outcome of a command that has said all that it has to say.
type Exit int

func (e Exit) Error() string { return "" }

// ExitStatus is 0 for nil, 2 for wrong usage, and else 1.
func ExitStatus(err error) int {
	var exit Exit
	switch {
	case err == nil:
		return 0
	case errors.As(err, &exit):
		return int(exit)
	case errors.As(err, new(usageError)):
		return 2
	default:
		return 1
	}
}
