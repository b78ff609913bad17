package dialect

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Commands is a platform's command grammar. docs/risk.md describes its patterns.
type Commands struct {
	Like         string            `toml:"like"` // a platform whose rules apply as well
	Syntax       Syntax            `toml:"syntax"`
	SingleQuotes bool              `toml:"single_quotes"`  // '...' quotes as "..." does
	ExecInConfig bool              `toml:"exec_in_config"` // configuration mode takes exec commands too
	Help         Help              `toml:"help"`
	Words        map[string]string `toml:"words"` // lists that patterns name as <list>

	Always     Table        `toml:"always"` // in every mode
	Exec       Table        `toml:"exec"`
	Config     Table        `toml:"config"`
	Bootloader Table        `toml:"bootloader"`
	Pipe       Table        `toml:"pipe"`  // after a |
	Guess      CommandRules `toml:"guess"` // for a command that no table knows
}

// RegexpChoice begins a regular expression in a list of Words.
const RegexpChoice = "re:"

// Syntax is how a line divides into commands and words.
type Syntax string

// The zero Syntax is a network CLI: keywords that abbreviate, then filter pipes.
const (
	Menus Syntax = "menus" // /paths/of/menus, a verb, and [nested commands]
	Shell Syntax = "shell"
)

// Help is where a ? makes the device list what may follow.
type Help string

// The zero Help is anywhere in the line.
const (
	HelpUnquoted Help = "unquoted"
	HelpNever    Help = "never"
)

// Table rates the commands of one mode.
type Table struct {
	CommandRules
	Otherwise CommandRules `toml:"otherwise"` // where none of the mode's own rules matches
}

// CommandRules holds patterns by the level that they give, and under it by the reason.
type CommandRules struct {
	Safe        map[string][]string `toml:"safe"`
	Caution     map[string][]string `toml:"caution"`
	Code        map[string][]string `toml:"code"` // caution, and never run without the approval code
	Unknown     map[string][]string `toml:"unknown"`
	Destructive map[string][]string `toml:"destructive"`
	Refused     map[string][]string `toml:"refused"`
	Runs        map[string][]string `toml:"runs"` // wrappers, by the mode or platform of what they run
}

func (r CommandRules) groups() []map[string][]string {
	return []map[string][]string{r.Safe, r.Caution, r.Code, r.Unknown, r.Destructive, r.Refused, r.Runs}
}

// Empty reports whether there is no rule at all.
func (r CommandRules) Empty() bool {
	return !slices.ContainsFunc(r.groups(), func(g map[string][]string) bool { return len(g) > 0 })
}

// Grammar returns the sections that rate a platform's commands: its own, those that it is like,
// and the common one. An unknown platform has none.
func (s *Set) Grammar(platform string) []*Commands {
	var chain []*Commands
	for d := s.Get(platform); d != nil && !slices.Contains(chain, &d.Commands); d = s.Get(d.Commands.Like) {
		chain = append(chain, &d.Commands)
	}
	if chain == nil {
		return nil
	}
	return append(chain, &s.Common().Commands)
}

// check finds names that lead nowhere: a rule with one would silently never match.
func (c *Commands) check(s *Set) error {
	switch {
	case !slices.Contains([]Syntax{"", Menus, Shell}, c.Syntax):
		return fmt.Errorf("commands.syntax is %q: use %q or %q, or leave it out", c.Syntax, Menus, Shell)
	case !slices.Contains([]Help{"", HelpUnquoted, HelpNever}, c.Help):
		return fmt.Errorf("commands.help is %q: use %q or %q, or leave it out", c.Help, HelpUnquoted, HelpNever)
	case c.Like != "" && s.Get(c.Like) == nil:
		return fmt.Errorf("commands.like is %q: use one of %v", c.Like, s.Names())
	}
	lists := map[string]string{}
	for _, g := range append(s.Grammar(c.Like), c, &s.Common().Commands) {
		maps.Copy(lists, g.Words)
	}
	for name, list := range c.Words {
		for choice := range strings.FieldsSeq(list) {
			if source, ok := strings.CutPrefix(choice, RegexpChoice); ok {
				if _, err := NewPattern(source); err != nil {
					return fmt.Errorf("commands.words.%s: %w", name, err)
				}
			}
		}
	}
	all := []CommandRules{c.Guess}
	for _, t := range []Table{c.Always, c.Exec, c.Config, c.Bootloader, c.Pipe} {
		all = append(all, t.CommandRules, t.Otherwise)
	}
	var err error
	for _, rules := range all {
		err = cmp.Or(err, rules.check(s, lists))
	}
	return err
}

func (r CommandRules) check(s *Set, lists map[string]string) error {
	capture := regexp.MustCompile(`(?:^| )\{(?:word|line|command\+?)\}$`)
	for target, patterns := range r.Runs {
		if i := slices.IndexFunc(patterns, func(p string) bool { return !capture.MatchString(p) }); i >= 0 {
			return fmt.Errorf("commands: %q must end in {line}, {word}, {command} or {command+}", patterns[i])
		}
		if target != string(Exec) && target != string(Config) && s.Get(target) == nil {
			return fmt.Errorf("commands: runs.%s: use exec, config or one of %v", target, s.Names())
		}
	}
	reference := regexp.MustCompile(`<([\w-]+)>`)
	for _, group := range r.groups() {
		for _, pattern := range slices.Concat(slices.Collect(maps.Values(group))...) {
			for _, name := range reference.FindAllStringSubmatch(pattern, -1) {
				if _, ok := lists[name[1]]; !ok {
					return fmt.Errorf("commands: %q names %s: add that list to commands.words", pattern, name[0])
				}
			}
		}
	}
	return nil
}
