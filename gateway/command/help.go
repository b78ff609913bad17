package command

import (
	"cmp"
	"slices"
	"strings"
)

func helpCommands(version string) Table {
	return Table{
		{Name: "help", Summary: "List the commands, or explain one.", Examples: []string{"", "log"}, New: Of[help]},
		{Name: "version", Summary: "Print the version.", Examples: []string{""}, New: func() Runner { return &showVersion{version} }},
	}
}

type showVersion struct{ version string }

func (v *showVersion) Run(c *Call) error {
	return c.Print(map[string]string{"version": v.version}, "consoled "+v.version+"\n")
}

// A Description is a command's help, for a screen, the manual or completion.
type Description struct {
	Name     string   `json:"name"`
	Usage    string   `json:"usage"`
	Summary  string   `json:"summary"`
	Roles    []string `json:"roles"`
	Options  []Option `json:"options"`
	Examples []string `json:"examples"`
}

// An Option is an argument or a flag.
type Option struct {
	Usage string `json:"usage"`
	Help  string `json:"help"`
}

// Describe returns the command's help.
func (c Command) Describe() Description {
	d := Description{Name: c.Name, Usage: c.Name, Summary: c.Summary}
	grammar := c.Grammar()
	for _, arg := range grammar.Positional {
		name := cmp.Or(arg.Tag.PlaceHolder, strings.ToUpper(arg.Name))
		if arg.IsCumulative() {
			name += "..."
		}
		if d.Options = append(d.Options, Option{name, arg.Help}); !arg.Required {
			name = "[" + name + "]"
		}
		d.Usage += " " + name
	}
	for _, flag := range grammar.Flags {
		d.Options = append(d.Options, Option{flag.String(), flag.Help})
	}
	for _, example := range c.Examples {
		d.Examples = append(d.Examples, strings.TrimSpace(c.Name+" "+example))
	}
	if c.Need != "" {
		for _, role := range c.Need.Roles() {
			d.Roles = append(d.Roles, string(role))
		}
	}
	return d
}

func (d Description) String() string {
	var rows [][]string
	for _, option := range d.Options {
		rows = append(rows, []string{"", option.Usage, option.Help})
	}
	page := "Usage: " + d.Usage + "\n\n" + d.Summary + "\n\n" + Columns(rows...) + "\nExamples:\n  " + strings.Join(d.Examples, "\n  ") + "\n"
	if len(d.Roles) > 0 {
		page += "\nRoles: " + strings.Join(d.Roles, ", ") + "\n"
	}
	return page
}

type help struct {
	Command string `arg:"" optional:"" phrase:"" help:"The command to explain."`
}

func (h *help) Run(c *Call) error {
	commands := c.Table.family(h.Command)
	if h.Command == "" {
		commands = slices.DeleteFunc(slices.Clone(c.Table), func(command Command) bool {
			return command.Need != "" && c.Session != nil && !c.May(command.Need)
		})
	} else if len(commands) == 0 {
		_, _, err := c.Table.Find(Words(h.Command))
		return err
	}
	var all []Description
	var pages []string
	var rows [][]string
	for _, command := range commands {
		d := command.Describe()
		summary, _, _ := strings.Cut(d.Summary, ". ")
		all, pages, rows = append(all, d), append(pages, d.String()), append(rows, []string{"", d.Name, strings.TrimSuffix(summary, ".")})
	}
	if h.Command != "" {
		return c.Print(all, strings.Join(pages, "\n"))
	}
	return c.Print(all, Columns(
		[]string{"ssh USER@HOST", "the menu"},
		[]string{"ssh USER:PORT@HOST", "straight to a port; with -T, an 8-bit clean pipe"},
		[]string{"ssh USER@HOST COMMAND", "a command; on the server itself, consoled COMMAND"},
	)+"\n"+Columns(rows...)+"\n`help COMMAND` has its flags and examples.\n")
}
