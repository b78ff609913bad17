// Package cli owns the consoled program: the commands that need no daemon, and the local client for the rest.
package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"consoled/gateway"
	"consoled/gateway/command"
	"consoled/internal/daemon"
)

// Commands is every command of the program.
func Commands(version string, state State) command.Table {
	return slices.Concat(serveCommands(version, state), gateway.Commands(version), textCommands(), setupCommands(), manualCommands())
}

// Main runs the program, and returns its exit status.
func Main(version string, args []string) int {
	state, args := cutState(args)
	if len(args) == 0 {
		args = []string{"help"}
	}
	table, words := Commands(version, state), command.Words(args...)
	call := &command.Call{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	if found, rest, err := table.Find(words); err == nil && found.Need != "" {
		if runner, _, err := found.Parse(rest); err == nil { // help and wrong usage need no daemon
			_, asks := runner.(command.Asker)
			return call.Finish(state.run(args, asks || found.AllKeys))
		}
	}
	return call.Finish(table.Execute(call, words))
}

// A State is the state directory that the user named, if any.
type State string

// cutState takes --state out of the arguments, since every command has it.
func cutState(args []string) (State, []string) {
	for i, arg := range args {
		if dir, ok := strings.CutPrefix(arg, "--state="); ok {
			return State(dir), slices.Concat(args[:i], args[i+1:])
		} else if arg == "--state" && i+1 < len(args) {
			return State(args[i+1]), slices.Concat(args[:i], args[i+2:])
		} else if arg == "--" {
			break
		}
	}
	return State(os.Getenv("CONSOLED_STATE")), args
}

const (
	systemState  = "/var/lib/consoled"
	systemConfig = "/etc/consoled/consoled.toml"
)

// own is the state directory of a daemon that this user starts.
func (s State) own() string {
	return cmp.Or(string(s), usual(systemState, "XDG_STATE_HOME", ".local/state", "consoled"))
}

// usual is the system's path for root, and else the one that the XDG base directory specification gives.
func usual(system, variable, inHome, name string) string {
	if os.Geteuid() == 0 {
		return system
	}
	return filepath.Join(cmp.Or(os.Getenv(variable), filepath.Join(os.Getenv("HOME"), inHome)), name)
}

// ConfigFlag chooses the config file.
type ConfigFlag struct {
	Config string `placeholder:"FILE" help:"The config file. Default: /etc/consoled/consoled.toml for root, else ~/.config/consoled/consoled.toml."`
}

func (f ConfigFlag) source() daemon.Source {
	return daemon.Source{Path: cmp.Or(f.Config, usual(systemConfig, "XDG_CONFIG_HOME", ".config", "consoled/consoled.toml")), Optional: f.Config == ""}
}
