package ports

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"consoled/internal/config"
)

func (m *Manager) fileValuesLocked(e *entry) config.Values {
	if e.Device == "" {
		return nil
	}
	return m.cfg.PortValues(e.Name)
}

// settingsLocked layers the defaults, what commands have set, and the config file.
func (m *Manager) settingsLocked(e *entry, changes config.Values) (config.Port, error) {
	settings, err := config.Decode[config.Port](config.Values{"baud": m.cfg.Discovery.Baud}, e.Values.With(changes), m.fileValuesLocked(e))
	if file, ok := m.cfg.Ports[e.Name]; ok {
		settings.KeyFile, settings.PasswordFile = file.KeyFile, file.PasswordFile // made absolute on loading
	}
	return settings, err
}

// Set changes a port's lasting settings. The key "name" renames it.
func (m *Manager) Set(ctx context.Context, p *Port, changes config.Values, user string) error {
	undo, err := m.set(p, changes)
	if err != nil {
		return err
	}
	if err := p.tune(user); err != nil {
		_, _ = m.set(p, undo) // these held a moment ago
		p.tuneOrTell()
		return err
	}
	return m.Store.Saved(ctx)
}

func (m *Manager) set(p *Port, changes config.Values) (undo config.Values, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e := m.registry.find(func(e *entry) bool { return e.ID == p.id })
	if e == nil {
		return nil, errors.New("the port has been forgotten")
	}
	changes, undo = maps.Clone(changes), config.Values{"name": e.Name}
	name := e.Name
	if value, ok := changes["name"]; ok {
		name = fmt.Sprint(value)
		delete(changes, "name")
	}
	if err := config.Settable[config.Port](changes, m.fileValuesLocked(e)); err != nil {
		return nil, err
	}
	settings, err := m.settingsLocked(e, changes)
	if err = errors.Join(err, m.Dialects.Check(settings.Platform), m.freeNameLocked(e, name)); err != nil {
		return nil, err
	}
	p.mu.Lock()
	for key := range changes {
		undo[key] = e.Values[key]
		p.override, _ = p.override.with(config.Values{key: nil}) // unsetting cannot fail
	}
	p.mu.Unlock()
	e.rename(name)
	e.Values = e.Values.With(changes)
	m.reconcileLocked()
	return undo, nil
}

func (m *Manager) freeNameLocked(e *entry, name string) error {
	switch other := m.registry.named(name); {
	case name == e.Name:
		return nil
	case e.Device != "":
		return errors.New("the config file names this port, and the file wins: rename it there and reload")
	case other == nil || other == e:
	case slices.ContainsFunc(m.Ports(), func(p *Port) bool { return p.id == other.ID }):
		return fmt.Errorf("another port is called %s: rename or forget that one first", name)
	default:
		other.Name = other.ID // it is no longer a port
		m.saved.Put(other.ID, *other)
	}
	return config.CheckPortName(name)
}

// Forget drops an unplugged adapter's name, settings and history. A port of the config file keeps
// its history, and loses only what commands have set and the adapter that it is tied to.
func (m *Manager) Forget(ctx context.Context, p *Port) error {
	m.mu.Lock()
	e := m.registry.find(func(e *entry) bool { return e.ID == p.id })
	if e == nil || e.Device == "" && p.Info().Node != "" {
		m.mu.Unlock()
		return fmt.Errorf("%s is plugged in: unplug it first", p.Name())
	}
	discovered := e.Device == ""
	if e.Adapter, e.Values = nil, nil; discovered {
		m.registry = slices.DeleteFunc(m.registry, func(other *entry) bool { return other == e })
	}
	if m.reconcileLocked(); discovered {
		m.saved.Delete(p.id)
	}
	m.mu.Unlock()
	if discovered {
		return p.Purge(ctx)
	}
	p.tuneOrTell()
	return m.Store.Saved(ctx)
}

// Restore replaces every stored setting with those of a backup, and puts the ports' into force.
func (m *Manager) Restore(settings json.RawMessage, user string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.Store.Import(settings); err != nil {
		return err
	}
	saved := m.saved.All()
	m.registry = loadRegistry(saved)
	for _, p := range m.Ports() {
		if _, kept := saved[p.id]; !kept {
			p.close(errors.New("the ports were restored from a backup"))
			m.saved.Delete(p.id)
		}
	}
	kept := slices.DeleteFunc(m.Ports(), func(p *Port) bool { return saved[p.id].ID == "" })
	m.ports.Store(&kept)
	m.reconcileLocked()
	for _, p := range m.Ports() {
		if saved[p.id].Paused {
			_ = p.Pause(true, user) // it holds in memory, and the entry keeps it
		}
		go p.tuneOrTell()
	}
	return nil
}
