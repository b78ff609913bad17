package model

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"consoled/internal/config"
)

func newCodex(profile config.Profile) (completer, error) {
	return cli{name: "codex", title: "Codex", vendor: "OpenAI", keyVariable: "CODEX_API_KEY", invoke: invokeCodex, read: readCodex}.with(profile)
}

func invokeCodex(profile config.Profile, system, dir string) (args, env []string, err error) {
	systemFile, schemaFile := filepath.Join(dir, "instructions.md"), filepath.Join(dir, "schema.json")
	err = errors.Join(os.WriteFile(systemFile, []byte(system), 0o600), os.WriteFile(schemaFile, []byte(replySchema), 0o600))
	args = []string{
		"exec", "--json", "--ephemeral", "--skip-git-repo-check", "--ignore-user-config", "--ignore-rules",
		"--sandbox=read-only", "--output-schema=" + schemaFile,
	}
	settings := []string{
		fmt.Sprintf("model_instructions_file=%q", systemFile), `approval_policy="never"`, `web_search="disabled"`,
		"project_doc_max_bytes=0", "agents.enabled=false", "analytics.enabled=false",
		"skills.include_instructions=false", "include_environment_context=false",
	}
	// Codex has no one switch for its tools.
	for _, feature := range strings.Fields(`shell_tool unified_exec code_mode_host view_image apps plugins hooks
		browser_use computer_use image_generation goals sleep_tool tool_suggest`) {
		settings = append(settings, "features."+feature+"=false")
	}
	if profile.Model != "" {
		args = append(args, "--model="+profile.Model)
	}
	if profile.ReasoningEffort != "" {
		settings = append(settings, fmt.Sprintf("model_reasoning_effort=%q", profile.ReasoningEffort))
	}
	if profile.BaseURL != "" {
		settings = append(settings, `model_provider="profile"`, fmt.Sprintf(
			`model_providers.profile={name="profile",base_url=%q,env_key="CODEX_API_KEY",request_max_retries=%d,stream_max_retries=0}`,
			profile.BaseURL, profile.Retries))
	}
	for _, setting := range settings {
		args = append(args, "--config="+setting)
	}
	return args, nil, err
}

func readCodex(lines *bufio.Scanner, add func(string) error) error {
	var last string // the messages before the last are commentary, though they too fit the schema
	for lines.Scan() {
		var event struct {
			Type  string
			Item  struct{ Type, Text string }
			Error struct{ Message string }
		}
		_ = json.Unmarshal(lines.Bytes(), &event) // any other line says nothing
		switch event.Type {
		case "turn.completed":
			return add(last)
		case "turn.failed":
			return errors.New(event.Error.Message)
		}
		switch event.Item.Type {
		case "", "reasoning", "todo_list", "error": // an error item is only a warning
		case "agent_message":
			last = event.Item.Text
		default:
			return fmt.Errorf("the program used a tool (%s), and was stopped", event.Item.Type)
		}
	}
	return io.EOF
}
