package cli

import (
	"embed"
	"slices"
	"strings"
	"text/template"

	"consoled/gateway/command"
	"consoled/internal/config"
)

func manualCommands() command.Table {
	return command.Table{
		{Name: "reference", Summary: "Print every command and setting, as Markdown.", Examples: []string{"", "--man | man -l -"}, New: command.Of[reference]},
		{Name: "completion", Summary: "Print a shell's completion script.", Examples: []string{"bash > /etc/bash_completion.d/consoled"}, New: command.Of[completion]},
		{Name: "complete", Summary: "List the words that may follow some. The completion scripts call it.", Examples: []string{"-- port show"}, New: command.Of[complete]},
	}
}

//go:embed manual
var manual embed.FS

type reference struct {
	Man bool `help:"As a man page."`
}

func (r *reference) Run(c *command.Call) error {
	var commands []command.Description
	for _, entry := range c.Table {
		commands = append(commands, entry.Describe())
	}
	name := "reference.md"
	if r.Man {
		name = "consoled.1"
	}
	page, err := template.New(name).Funcs(template.FuncMap{
		"join": strings.Join,
		"cell": strings.NewReplacer("|", `\|`).Replace,
		"roff": strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, `"`, `\(dq`, "~", `\(ti`).Replace,
	}).ParseFS(manual, "manual/"+name)
	if err != nil {
		return err
	}
	return page.Execute(c.Stdout, map[string]any{"Commands": commands, "Settings": config.Defaults()})
}

type completion struct {
	Shell string `arg:"" enum:"bash,zsh,fish" placeholder:"bash|zsh|fish" help:"The shell."`
}

func (s *completion) Run(c *command.Call) error {
	script, err := manual.ReadFile("manual/completion." + s.Shell)
	if err != nil {
		return err
	}
	return c.Print(string(script), string(script))
}

type complete struct {
	Words []string `arg:"" optional:"" placeholder:"WORD" help:"The words so far, without consoled."`
}

func (s *complete) Run(c *command.Call) error {
	state, typed := cutState(s.Words)
	var next []string
	for _, entry := range c.Table {
		if name := strings.Fields(entry.Name); len(typed) < len(name) && slices.Equal(typed, name[:len(typed)]) {
			next = append(next, name[len(typed)])
		}
	}
	if found, _, err := c.Table.Find(command.Words(typed...)); err == nil {
		grammar := found.Grammar()
		for _, flag := range grammar.Flags {
			next = append(next, "--"+flag.Name)
		}
		for _, arg := range grammar.Positional {
			if arg.Enum != "" {
				next = append(next, arg.EnumSlice()...)
			} else if strings.HasPrefix(arg.Name, "port") {
				next = append(next, state.portNames()...)
			}
		}
	}
	next = slices.Compact(next)
	return c.Print(next, strings.Join(append(next, ""), "\n"))
}
