package ports

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"consoled/internal/config"
	"consoled/ports/discover"
)

// An entry is what lasts of a port.
type entry struct {
	ID      string            `json:"id"`
	Number  int               `json:"number"`
	Name    string            `json:"name"`
	Former  []string          `json:"former,omitempty"` // names that still lead here
	Device  string            `json:"device,omitempty"` // as in the config file; empty for a port that was discovered
	Adapter *discover.Adapter `json:"adapter,omitempty"`
	Values  config.Values     `json:"values,omitempty"` // set by commands
	Memory
}

// Memory is the part of a port's stored entry that the port keeps up itself.
type Memory struct {
	Paused   bool   `json:"paused,omitempty"`
	Hostname string `json:"hostname,omitempty"`
	Platform string `json:"platform,omitempty"`
}

func (e *entry) device(system discover.System) string {
	if e.Device == "" && e.Adapter != nil {
		return filepath.Join(system.Dev, "serial/by-id", e.Adapter.ByID)
	}
	return e.Device
}

func (e *entry) is(a discover.Adapter) bool { return e.Adapter != nil && e.Adapter.Is(a) }

func (e *entry) rename(name string) {
	if !strings.EqualFold(e.Name, name) && !slices.Contains(e.Former, e.Name) {
		e.Former = append(slices.Clip(e.Former[max(0, len(e.Former)-7):]), e.Name)
	}
	e.Name = name
}

// A registry is every port that was ever seen, in menu order.
type registry []*entry

func (r registry) find(match func(*entry) bool) *entry {
	if i := slices.IndexFunc(r, match); i >= 0 {
		return r[i]
	}
	return nil
}

func (r registry) named(name string) *entry {
	return r.find(func(e *entry) bool { return strings.EqualFold(e.Name, name) })
}

// add makes an entry. Its ID follows from its identity, so a port finds its recording again even
// if every stored setting is lost.
func (r *registry) add(name, identity string) *entry {
	e := &entry{Number: 1, Name: name}
	for n := 2; r.named(e.Name) != nil; n++ {
		e.Name = fmt.Sprintf("%s-%d", name, n)
	}
	for e.ID == "" || r.find(func(other *entry) bool { return other.ID == e.ID }) != nil {
		sum := sha256.Sum256([]byte(identity + e.ID))
		e.ID = fmt.Sprintf("%s-%x", strings.ToLower(name), sum[:3])
	}
	for e.Number <= len(*r) && (*r)[e.Number-1].Number == e.Number {
		e.Number++
	}
	*r = slices.Insert(*r, e.Number-1, e)
	return e
}

// assign decides which entries are ports now, and what each is connected to.
func (r *registry) assign(cfg *config.Config, plugged []discover.Plugged) map[*entry]target {
	var known []discover.Adapter
	for _, e := range *r {
		if e.Adapter != nil {
			known = append(known, *e.Adapter)
		}
	}
	plugged = slices.Clone(plugged)
	discover.Identify(plugged, known)

	targets, owned := map[*entry]target{}, map[string]bool{}
	for _, name := range cfg.PortNames() {
		settings := cfg.Ports[name]
		e := r.configured(cfg, name, plugged, targets)
		t := target{remote: fmt.Sprint(settings.Device, settings.KeyFile, settings.PasswordFile, settings.HostKey)}
		if !settings.Remote() {
			t = e.resolve(plugged)
		}
		if owned[t.node] { // by a port whose name is not for everyone who may see this one
			t = target{refusal: t.node + " is already another port's device: remove one of the two from the config file"}
		}
		targets[e], owned[t.node] = t, t.node != ""
	}
	configured := registry(slices.Collect(maps.Keys(targets)))
	for _, e := range *r {
		if _, ok := targets[e]; !ok {
			e.Device = ""
		}
	}
	if !cfg.Discovery.Enabled {
		return targets
	}

	for _, e := range *r {
		if e.Device == "" && e.Adapter != nil && configured.find(func(c *entry) bool { return c.is(*e.Adapter) }) == nil {
			targets[e] = target{}
		}
	}
	for _, a := range plugged {
		t := targetAt(a.Node)
		if owned[t.node] || configured.find(func(c *entry) bool { return c.byID() && c.is(a.Adapter) }) != nil {
			continue
		}
		e := r.find(func(e *entry) bool { return e.Device == "" && e.is(a.Adapter) })
		if e == nil {
			socket := ""
			if a.BySocket {
				socket = a.Socket
			}
			e = r.add(a.Name(), fmt.Sprint(a.Vendor, a.Product, a.Serial, a.Interface, a.Index, socket))
		}
		e.Adapter, targets[e] = &a.Adapter, t
	}
	return targets
}

// configured returns the entry for a port of the config file. Naming a known adapter there, or
// renaming a port there, keeps its number and history.
func (r *registry) configured(cfg *config.Config, name string, plugged []discover.Plugged, taken map[*entry]target) *entry {
	device := cfg.Ports[name].Device
	e := r.named(name)
	if e == nil {
		leads := leadsTo(device, plugged)
		e = r.find(func(e *entry) bool {
			_, inFile := cfg.Ports[e.Name]
			_, isTaken := taken[e]
			return !inFile && !isTaken && (e.Device == device || len(leads) == 1 && e.is(leads[0].Adapter) ||
				e.Adapter != nil && !e.Adapter.BySocket && e.Adapter.ByID == filepath.Base(device))
		})
	}
	if e == nil {
		e = r.add(name, name)
	}
	if e.rename(name); e.Device != device {
		e.Device, e.Adapter = device, nil
	}
	return e
}

func (e *entry) byID() bool { return filepath.Base(filepath.Dir(e.Device)) == "by-id" }

// leadsTo lists the adapters that a path could mean. A by-id name needs no link, and fits every clone.
func leadsTo(path string, plugged []discover.Plugged) []discover.Plugged {
	node := targetAt(path).node
	return slices.DeleteFunc(slices.Clone(plugged), func(a discover.Plugged) bool {
		return a.ByID != filepath.Base(path) && (node == "" || node != targetAt(a.Node).node)
	})
}

// resolve finds the tty of a configured port. A by-id name sticks to the adapter that it first meant.
func (e *entry) resolve(plugged []discover.Plugged) target {
	leads := leadsTo(e.Device, plugged)
	if e.byID() {
		if i := slices.IndexFunc(plugged, func(a discover.Plugged) bool { return e.is(a.Adapter) }); i >= 0 {
			leads = plugged[i : i+1]
		} else if len(leads) > 1 || len(leads) == 1 && e.Adapter != nil {
			if e.Adapter != nil {
				return target{refusal: fmt.Sprintf("its adapter has left socket %s, and has no serial number of its own to be known by: put it back, or run `port forget %s`", e.Adapter.Socket, e.Name)}
			}
			return target{refusal: fmt.Sprintf("%d adapters share the name %s: use one's link in /dev/serial/by-path", len(leads), filepath.Base(e.Device))}
		}
	}
	if len(leads) == 0 {
		return targetAt(e.Device)
	}
	e.Adapter = &leads[0].Adapter
	return targetAt(leads[0].Node)
}

func loadRegistry(saved map[string]entry) (r registry) {
	for _, e := range saved {
		r = append(r, &e)
	}
	slices.SortFunc(r, func(a, b *entry) int { return cmp.Compare(a.Number, b.Number) })
	return r
}
