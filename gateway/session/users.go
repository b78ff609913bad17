package session

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"consoled/internal/config"
	"consoled/internal/store"
)

// A User is someone who may log in. Names ignore letter case.
type User struct {
	Name string
	config.User
	InFile bool // the config file names them
}

func (h *Hub) savedUsers() store.Table[config.Values] {
	return store.TableOf[config.Values](h.Store, "users")
}

// Users lists everyone, by name.
func (h *Hub) Users() []User {
	return slices.SortedFunc(maps.Values(*h.users.Load()), func(a, b User) int { return strings.Compare(a.Name, b.Name) })
}

// Lookup finds a user, in memory.
func (h *Hub) Lookup(name string) (User, bool) {
	user, ok := (*h.users.Load())[strings.ToLower(name)]
	return user, ok
}

// storedKey says that a user was made by a command. What commands have merely added to a user of
// the config file lets nobody in once the file drops that user.
const storedKey = "role"

func (h *Hub) loadUsersLocked() {
	users, saved := map[string]User{}, h.savedUsers().All()
	for name, values := range saved {
		if settings, err := config.Decode[config.User](values); err == nil {
			users[name] = User{Name: name, User: settings}
		}
	}
	for name, inFile := range h.Config().Users {
		key := strings.ToLower(name)
		settings, err := config.Decode[config.User](saved[key], h.Config().UserValues(name))
		if err != nil {
			settings = inFile
		} else if inFile.KeysFile != "" {
			settings.Keys = inFile.Keys
		}
		users[key] = User{key, settings, true}
		if saved[key].Has(storedKey) { // the file has taken this user over
			h.savedUsers().Put(key, saved[key].With(config.Values{storedKey: nil}))
		}
	}
	h.users.Store(&users)
	h.Recheck()
}

// SetUser changes a user's settings or, with add, makes a new user.
func (h *Hub) SetUser(ctx context.Context, name string, changes config.Values, add bool) error {
	return h.editUser(ctx, name, !add, func(user User, saved config.Values) error {
		inFile := h.Config().UserValues(name)
		if user.KeysFile != "" {
			inFile = inFile.With(config.Values{"keys": true})
		}
		if err := errors.Join(config.CheckName(name), config.Settable[config.User](changes, inFile)); err != nil {
			return err
		}
		if _, err := config.Decode[config.User](saved.With(changes), h.Config().UserValues(name)); err != nil {
			return err
		}
		h.savedUsers().Put(strings.ToLower(name), saved.With(changes))
		return nil
	})
}

// RemoveUser removes a user, and ends their connections.
func (h *Hub) RemoveUser(ctx context.Context, name string) error {
	return h.editUser(ctx, name, true, func(user User, _ config.Values) error {
		if user.InFile {
			return fmt.Errorf("the config file names %s, and the file wins: remove them there and reload", user.Name)
		}
		h.savedUsers().Delete(user.Name)
		return nil
	})
}

func (h *Hub) editUser(ctx context.Context, name string, mustExist bool, edit func(User, config.Values) error) error {
	h.editing.Lock()
	user, exists := h.Lookup(name)
	var err error
	switch {
	case exists && !mustExist:
		err = fmt.Errorf("%s exists already: change them with `user set`", user.Name)
	case !exists && mustExist:
		err = fmt.Errorf("no user %q: `user list` shows them, and `user add` makes one", name)
	default:
		err = edit(user, h.savedUsers().All()[user.Name])
		h.loadUsersLocked()
	}
	h.editing.Unlock()
	if err != nil {
		return err
	}
	return h.Store.Saved(context.WithoutCancel(ctx)) // an admin may have just ended their own session
}
