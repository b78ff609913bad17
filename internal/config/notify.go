package config

// Metrics configures the Prometheus and health endpoint.
type Metrics struct {
	Listen Address `toml:"listen" doc:"Address for /metrics and /healthz. Default: off."`
}

// Syslog configures sending to a syslog server.
type Syslog struct {
	URL string `toml:"url" doc:"udp://, tcp:// or tls:// address. Default: off."`
}

// Webhook configures sending to a chat webhook.
type Webhook struct {
	URL string `toml:"url" doc:"Address of a Slack or Mattermost webhook. Default: off."`
}
