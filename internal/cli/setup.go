package cli

import (
	"os"
	"path/filepath"

	"consoled/gateway/command"
	"consoled/internal/importer"
	"consoled/internal/skill"
)

func setupCommands() command.Table {
	return command.Table{
		{
			Name: "import", Summary: "Print the ports of a ser2net or conserver config as ours. What cannot carry over goes to stderr.",
			Examples: []string{"/etc/ser2net.yaml > ports.toml", "/etc/conserver/conserver.cf"}, New: command.Of[importConfig],
		},
		{
			Name: "skill install", Summary: "Set up Claude Code, Codex and OpenCode on this computer, with a key of their own. It overwrites nothing.",
			Examples: []string{"--host rack-a3"}, New: command.Of[installSkill],
		},
	}
}

type importConfig struct {
	File string `arg:"" help:"A ser2net.yaml, ser2net.conf or conserver.cf."`
}

func (i *importConfig) Run(c *command.Call) error {
	path, err := filepath.Abs(i.File)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	result, err := importer.Import(file, path, os.DirFS("/"))
	if err != nil {
		return err
	}
	for _, note := range result.Notes {
		c.Say("%s", note)
	}
	return c.Print(map[string]any{"config": string(result.Config), "notes": append([]string{}, result.Notes...)}, string(result.Config))
}

type installSkill struct {
	Host string `default:"localhost" help:"The server, as ssh reaches it."`
	Port uint16 `default:"2222" help:"Its SSH port."`
	User string `default:"bot" help:"The name of the agent's user."`
}

func (s *installSkill) Run(c *command.Call) error {
	home, err := os.UserHomeDir()
	if err != nil {
		return err
	}
	setup, err := skill.Install(skill.Options{Home: home, User: s.User, Host: s.Host, Port: s.Port}, c.Stderr)
	if err != nil {
		return err
	}
	return c.Print(setup, setup.String())
}
