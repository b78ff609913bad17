package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
)

// Profile names with a fixed meaning.
const (
	// NoProfile stands for the built-in rules alone.
	NoProfile = "none"
	// BuiltIn is what those rules are called as an engine.
	BuiltIn = "built-in"
	// EnvProfile is made from CONSOLED_AI_BASE_URL, CONSOLED_AI_MODEL and CONSOLED_AI_API_KEY.
	EnvProfile = "env"
)

// MaxContext bounds the console output in one request to a model.
const MaxContext Size = 128 << 10

// AI configures the observer.
type AI struct {
	Profile  string             `toml:"profile" doc:"The profile in use. With none, the built-in rules work alone."`
	Profiles map[string]Profile `toml:"profiles"`
}

// A Profile is one way to reach a model.
type Profile struct {
	Engine          string   `toml:"engine" doc:"openai (any compatible server), claude (Claude Code) or codex."`
	BaseURL         string   `toml:"base_url" doc:"Address of the server, such as http://127.0.0.1:8080/v1."`
	Model           string   `toml:"model" doc:"The model to ask. Default: the first of models."`
	Models          []string `toml:"models" doc:"The models that users may switch to. Default: any."`
	APIKeyFile      Path     `toml:"api_key_file" doc:"File that holds the key."`
	APIKeyEnv       string   `toml:"api_key_env" doc:"Environment variable that holds the key."`
	ReasoningEffort string   `toml:"reasoning_effort" oneof:"none,minimal,low,medium,high,xhigh,max" doc:"How long a reasoning model thinks."`
	Timeout         Duration `toml:"timeout" doc:"Most time for one request, with its retries."`
	MaxTokens       int      `toml:"max_tokens" range:"16,1000000" doc:"Most tokens in a reply, reasoning included."`
	Retries         int      `toml:"retries" range:"0,10" doc:"Further tries after HTTP 429 or 5xx."`
	Context         Size     `toml:"context" doc:"Most console output in a request. Lower it for a small model."`
	UserAgent       string   `toml:"user_agent" doc:"The User-Agent header."`
	Language        string   `toml:"language" doc:"The language of answers. Default: each user's locale."`
	Program         string   `toml:"program" doc:"Path of the claude or codex program. Default: found on PATH."`
}

// Agents configures MCP and users with the agent role.
type Agents struct {
	Enabled bool   `toml:"enabled" doc:"Allow MCP, and users with the agent role."`
	Policy  string `toml:"policy" oneof:"strict,balanced,auto" doc:"What an agent may run unasked: nothing, safe commands, or also caution ones where allow_auto is set."`
}

func (a *Agents) defaults() { a.Policy = "strict" }

func (p *Profile) defaults() {
	*p = Profile{Engine: "openai", Timeout: Duration(2 * time.Minute), MaxTokens: 4096, Retries: 2, Context: MaxContext, UserAgent: "consoled"}
}

func (p *Profile) check() error {
	if p.Engine = strings.ToLower(p.Engine); p.Model == "" && len(p.Models) > 0 {
		p.Model = p.Models[0]
	}
	switch {
	case p.APIKeyFile != "" && p.APIKeyEnv != "":
		return errors.New("give api_key_file or api_key_env, not both")
	case p.APIKeyEnv != "" && strings.ToUpper(p.APIKeyEnv) != p.APIKeyEnv && strings.Contains(p.APIKeyEnv, "-"):
		return errors.New("api_key_env looks like the key itself: give the name of the variable that holds it")
	case p.Timeout == 0:
		return errors.New("timeout must be above zero")
	case p.Context < 1000 || p.Context > MaxContext:
		return fmt.Errorf("context must be from 1KB to %s", MaxContext)
	}
	return nil
}

func (a *AI) check() error {
	const keyVariable = "CONSOLED_AI_API_KEY"
	for name := range a.Profiles {
		if strings.Contains(name, "/") || strings.EqualFold(name, NoProfile) || strings.EqualFold(name, BuiltIn) {
			return fmt.Errorf("a profile cannot be named %q", name)
		}
	}
	var env Profile
	env.defaults()
	env.BaseURL, env.Model = os.Getenv("CONSOLED_AI_BASE_URL"), os.Getenv("CONSOLED_AI_MODEL")
	if os.Getenv(keyVariable) != "" {
		env.APIKeyEnv = keyVariable
	}
	if _, taken := a.Profiles[EnvProfile]; !taken && env.BaseURL+env.Model != "" {
		if env.BaseURL == "" || env.Model == "" {
			return errors.New("set both CONSOLED_AI_BASE_URL and CONSOLED_AI_MODEL, or neither")
		}
		if a.Profiles == nil {
			a.Profiles = map[string]Profile{}
		}
		if a.Profiles[EnvProfile] = env; a.Profile == "" {
			a.Profile = EnvProfile
		}
	}
	var err error
	a.Profile, _, err = a.Choose("")
	return err
}

// Choose finds the profile for PROFILE[/MODEL], or the one in use for "".
// The name is NoProfile, and the profile empty, for the built-in rules.
func (a AI) Choose(choice string) (name string, profile Profile, err error) {
	if choice == "" {
		choice = a.Profile
	}
	name, model, _ := strings.Cut(choice, "/")
	if name == "" || strings.EqualFold(name, NoProfile) {
		return NoProfile, Profile{}, nil
	}
	names := slices.Sorted(maps.Keys(a.Profiles))
	i := slices.IndexFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
	if i < 0 {
		return "", Profile{}, fmt.Errorf("there is no profile %q; %s", name, Suggest(name, append(names, NoProfile)))
	}
	name, profile = names[i], a.Profiles[names[i]]
	if model == "" || model == profile.Model {
		return name, profile, nil
	}
	if len(profile.Models) > 0 && !slices.Contains(profile.Models, model) {
		return "", Profile{}, fmt.Errorf("profile %s has no model %q; %s", name, model, Suggest(model, profile.Models))
	}
	profile.Model = model
	return name + "/" + model, profile, nil
}

// Key reads the profile's key afresh, so that a new one needs no reload. It is "" where none is set.
func (p Profile) Key() (string, error) {
	key, from := os.Getenv(p.APIKeyEnv), "$"+p.APIKeyEnv
	if p.APIKeyFile != "" {
		file, err := os.Open(string(p.APIKeyFile))
		if err != nil {
			return "", fmt.Errorf("cannot read the key: %w", err)
		}
		defer file.Close()
		content, err := ReadText(file)
		if key, from = string(content), string(p.APIKeyFile); err != nil {
			return "", fmt.Errorf("%s: %w", from, err)
		}
	} else if p.APIKeyEnv == "" {
		return "", nil
	}
	if words := strings.Fields(key); len(words) == 1 {
		return words[0], nil
	}
	return "", fmt.Errorf("%s must hold the key and nothing else", from)
}
