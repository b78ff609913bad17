package dialect

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"consoled/ports/text"
)

// MaxFileSize is the size of the largest dialect file that Load reads.
const MaxFileSize = 1 << 20

// commonName is the file for what any device may print. It is not a platform.
const commonName = "common"

//go:embed common.toml platforms/*.toml
var builtIn embed.FS

// A Set is every known dialect. It is safe for concurrent use.
type Set struct {
	byName map[string]*Dialect
	common *Dialect
	custom string // the names and contents of the user's files
	// The rules for every line, for lines near a prompt, and for commands.
	lines, logs, history func() *Rules
}

// Load reads the built-in dialects and then each NAME.toml in userDir, which may be empty or absent.
// A user's file for a built-in platform replaces the keys that it sets, and keeps the others.
func Load(userDir string) (*Set, error) {
	s := &Set{byName: make(map[string]*Dialect)}
	err := errors.Join(s.readDir(builtIn, ".", ""), s.readDir(builtIn, "platforms", ""))
	if err == nil && userDir != "" {
		err = s.readDir(os.DirFS(userDir), ".", userDir)
	}
	if err != nil {
		return nil, err
	}
	s.common = s.byName[commonName]
	delete(s.byName, commonName)
	if err := s.checkReferences(); err != nil {
		return nil, fmt.Errorf("%s: %w", userDir, err)
	}
	s.lines = sync.OnceValue(func() *Rules { return s.gather((*Dialect).lineRules) })
	s.logs = sync.OnceValue(func() *Rules { return s.gather((*Dialect).logRules) })
	s.history = sync.OnceValue(func() *Rules { return s.gather((*Dialect).historyRules) })
	return s, nil
}

// Get returns the named platform's dialect, or nil.
func (s *Set) Get(name string) *Dialect { return s.byName[strings.ToLower(name)] }

// Names returns the platforms in order.
func (s *Set) Names() []string { return slices.Sorted(maps.Keys(s.byName)) }

// Check returns an error that names the platforms, unless platform is one of them or empty.
func (s *Set) Check(platform string) error {
	if platform != "" && s.Get(platform) == nil {
		return fmt.Errorf("unknown platform %q; the platforms are: %s", platform, strings.Join(s.Names(), ", "))
	}
	return nil
}

// Common returns what holds on every platform.
func (s *Set) Common() *Dialect { return s.common }

// For returns the dialects that apply to a platform: its own, or all if it is unknown, and then the common one.
func (s *Set) For(platform string) []*Dialect {
	if d := s.Get(platform); d != nil {
		return []*Dialect{d, s.common}
	}
	all := make([]*Dialect, 0, len(s.byName)+1)
	for _, name := range s.Names() {
		all = append(all, s.byName[name])
	}
	return append(all, s.common)
}

// Same reports whether two sets were read from the same files.
func (s *Set) Same(other *Set) bool { return s.custom == other.custom }

// readDir reads the dialect files in dir. Errors place them under shownAs.
func (s *Set) readDir(files fs.FS, dir, shownAs string) error {
	entries, err := fs.ReadDir(files, dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("reading dialects in %s: %w", shownAs, err)
	}
	for _, entry := range entries {
		name, ok := strings.CutSuffix(strings.ToLower(entry.Name()), ".toml")
		if !ok || strings.HasPrefix(name, ".") { // editors keep their locks and backups in dot files
			continue
		}
		if err := s.readFile(files, path.Join(dir, entry.Name()), name); err != nil {
			return fmt.Errorf("%s: %w", filepath.Join(shownAs, entry.Name()), err)
		}
	}
	return nil
}

func (s *Set) readFile(files fs.FS, file, name string) error {
	if !isPlainToken(name) {
		return errors.New("the file's name is the platform's name: use only letters, digits and dashes")
	}
	f, err := files.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(text.Decode(f), MaxFileSize+1))
	if err != nil {
		return err
	}
	if len(data) > MaxFileSize {
		return fmt.Errorf("larger than the limit of %d KiB for a dialect", MaxFileSize>>10)
	}
	if _, embedded := files.(embed.FS); !embedded {
		s.custom += name + "\x00" + string(data)
	}
	if s.byName[name] == nil {
		s.byName[name] = &Dialect{Name: name, Title: name}
	}
	if err := toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(s.byName[name]); err != nil {
		return explain(err)
	}
	return s.byName[name].check()
}

// checkReferences checks the sections that draw on other files, once a user's file may have changed any.
func (s *Set) checkReferences() error {
	if s.custom == "" {
		return nil
	}
	for _, d := range s.For("") {
		if err := cmp.Or(d.Commands.check(s), d.Secrets.check(s)); err != nil {
			return fmt.Errorf("%s.toml: %w", d.Name, err)
		}
	}
	return nil
}

// explain puts the line and the key into an error from the decoder.
func explain(err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		first := unknown.Errors[0]
		line, _ := first.Position()
		return fmt.Errorf("line %d: unknown key %q; docs/dialects.md lists the keys", line, strings.Join(first.Key(), "."))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return fmt.Errorf("line %d: %s", line, strings.TrimPrefix(bad.Error(), "toml: "))
	}
	return err
}

// check finds the mistakes that the decoder cannot.
func (d *Dialect) check() error {
	for _, c := range d.Catches {
		if c.On == nil || c.Break == (c.Key != "") {
			return errors.New("each [[catch]] needs on, and either key or break = true")
		}
	}
	for _, b := range d.Blocks {
		if b.Open == nil || b.Close == nil && !strings.Contains(b.Open.source, "<end>") {
			return errors.New("each [[block]] needs open, and either close or a group (?<end>...) in open")
		}
	}
	if slices.ContainsFunc(d.Verify, func(v Verify) bool { return v.After == nil || v.Run == "" }) {
		return errors.New("each entry of verify needs after and run")
	}
	for kind := range d.Advice {
		if !slices.Contains(strings.Fields(advisedKinds), kind) {
			return fmt.Errorf("[advice.%s] is not a kind of event; the kinds are: %s", kind, advisedKinds)
		}
	}
	for _, rule := range slices.Concat(d.lineRules(), d.logRules(), d.historyRules()) {
		if rule.source == "" {
			return errors.New("an empty pattern would match every line: remove it")
		}
	}
	return nil
}
