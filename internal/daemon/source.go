package daemon

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"consoled/ai/model"
	"consoled/internal/config"
	"consoled/ports/dialect"
)

// A Source is where the config comes from.
type Source struct {
	Path     string
	Optional bool // a missing file means the defaults
}

// Dialects reads the built-in dialects, and the user's in the directory beside the config file.
func (s Source) Dialects() (*dialect.Set, error) {
	return dialect.Load(filepath.Join(filepath.Dir(s.Path), "dialects"))
}

// Load reads and checks the config file and the dialects.
func (s Source) Load() (*config.Config, *dialect.Set, error) {
	cfg, err := config.Load(s.Path)
	if _, absent := os.Stat(s.Path); s.Optional && errors.Is(absent, os.ErrNotExist) {
		cfg, err = config.Parse(strings.NewReader(""), s.Path)
	}
	if err != nil {
		return nil, nil, err
	}
	dialects, err := s.Dialects()
	if err != nil {
		return nil, nil, err
	}
	for _, name := range cfg.PortNames() {
		if err := dialects.Check(cfg.Ports[name].Platform); err != nil {
			return nil, nil, cfg.ErrorAt(err, "ports", name, "platform")
		}
	}
	return cfg, dialects, model.Check(cfg)
}
