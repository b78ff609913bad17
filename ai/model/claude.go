package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"consoled/internal/config"
)

func claudeCode() cli {
	return cli{name: "claude", title: "Claude Code", vendor: "Anthropic", keyVariable: "ANTHROPIC_API_KEY", invoke: invokeClaude, read: readClaude}
}

func invokeClaude(profile config.Profile, system, _ string) (args, env []string, err error) {
	args = []string{
		"--print", "--output-format=stream-json", "--include-partial-messages", "--verbose", "--no-session-persistence",
		"--tools=", "--safe-mode", "--setting-sources=", "--strict-mcp-config", "--disable-slash-commands",
		"--system-prompt=" + system,
	}
	env = []string{
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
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

func readClaude(line []byte, add func(string) error) error {
	var message struct {
		Type, Subtype, Result string
		IsError               bool `json:"is_error"`
		Tools                 []string
		Event                 json.RawMessage // an object in a stream_event, a word elsewhere
	}
	if json.Unmarshal(line, &message) != nil {
		return nil
	}
	switch {
	case message.Type == "system" && len(message.Tools) > 0:
		return fmt.Errorf("the program kept its tool %s, and was stopped", message.Tools[0])
	case message.Type == "result" && message.IsError:
		return errors.New(cmp.Or(message.Result, message.Subtype))
	case message.Type == "result":
		return errFinished
	case message.Type == "stream_event":
		var event struct{ Delta struct{ Text string } }
		if json.Unmarshal(message.Event, &event) == nil {
			return add(event.Delta.Text)
		}
	}
	return nil
}
