package model

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"consoled/internal/config"
)

func newClaude(profile config.Profile) (completer, error) {
	if effort := profile.ReasoningEffort; effort == "none" || effort == "minimal" {
		return nil, fmt.Errorf("the claude engine would ignore reasoning_effort = %q: its lowest is low", effort)
	}
	return cli{
		name: "claude", title: "Claude Code", vendor: "Anthropic", keyVariable: "ANTHROPIC_API_KEY", invoke: invokeClaude, read: readClaude,
	}.with(profile)
}

func invokeClaude(profile config.Profile, system, _ string) (args, env []string, err error) {
	args = []string{
		"--print", "--output-format=stream-json", "--include-partial-messages", "--verbose", "--no-session-persistence",
		"--tools=", "--safe-mode", "--setting-sources=", "--strict-mcp-config", "--disable-slash-commands",
		"--system-prompt=" + system,
	}
	env = []string{
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"CLAUDE_CODE_DISABLE_ATTACHMENTS=1", // or it uploads the file that a device's "@/some/path" names, tools or none
		fmt.Sprint("CLAUDE_CODE_MAX_RETRIES=", profile.Retries),
		fmt.Sprint("CLAUDE_CODE_MAX_OUTPUT_TOKENS=", profile.MaxTokens),
	}
	if profile.Model != "" {
		args = append(args, "--model="+profile.Model)
	}
	if profile.ReasoningEffort != "" {
		args = append(args, "--effort="+profile.ReasoningEffort)
	}
	if profile.BaseURL != "" {
		env = append(env, "ANTHROPIC_BASE_URL="+profile.BaseURL)
	}
	return args, env, nil
}

func readClaude(lines *bufio.Scanner, add func(string) error) error {
	var streamed strings.Builder
	for lines.Scan() {
		var message struct {
			Type, Subtype, Result string
			IsError               bool `json:"is_error"`
			Tools                 []string
			Event                 struct{ Delta struct{ Text string } }
		}
		_ = json.Unmarshal(lines.Bytes(), &message) // other kinds of line give these names other types
		switch {
		case message.Type == "system" && len(message.Tools) > 0:
			return fmt.Errorf("the program kept its tool %s, and was stopped", message.Tools[0])
		case message.Type == "result" && message.IsError:
			return errors.New(cmp.Or(message.Result, message.Subtype))
		case message.Type == "result":
			// Where a stream fails, the program asks again without one, and only the result has that reply.
			rest, same := strings.CutPrefix(strings.TrimSpace(message.Result), strings.TrimSpace(streamed.String()))
			if !same {
				return errCut
			}
			return add(rest)
		case message.Type == "stream_event":
			streamed.WriteString(message.Event.Delta.Text)
			if err := add(message.Event.Delta.Text); err != nil {
				return err
			}
		}
	}
	return io.EOF
}
