package config

// AI configures the observer.
type AI struct {
	Profile  string             `toml:"profile" doc:"The profile in use. None: the built-in rules alone."`
	Profiles map[string]Profile `toml:"profiles"`
}

// A Profile is one way to reach a model.
type Profile struct {
	BaseURL    string `toml:"base_url" doc:"Address of an OpenAI-compatible server."`
	Model      string `toml:"model" doc:"The model to ask."`
	APIKeyFile Path   `toml:"api_key_file" doc:"File that holds the key."`
	APIKeyEnv  string `toml:"api_key_env" doc:"Environment variable that holds the key."`
}

// Agents configures MCP and users with the agent role.
type Agents struct {
	Enabled bool   `toml:"enabled" doc:"Allow MCP, and users with the agent role."`
	Policy  string `toml:"policy" oneof:"strict,balanced,auto" doc:"What an agent's commands may do unasked."`
}

func (a *Agents) defaults() { a.Policy = "strict" }
